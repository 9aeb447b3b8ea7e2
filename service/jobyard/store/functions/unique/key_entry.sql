-- What the rows of a new job's keys remember of it. The planner inlines it.
CREATE FUNCTION jobyard.key_entry(args json, options json, period double precision, states text[])
RETURNS TABLE (counts_when_finished boolean, keep_until timestamptz, defaults json, given json)
LANGUAGE sql STABLE AS $$
    SELECT states && '{completed,cancelled,discarded}', jobyard.clock() + greatest(period, 3600) * interval '1 second',
           options -> 'defaults',
           CASE WHEN options IS NOT NULL AND states && '{completed,cancelled,discarded}' THEN (
               SELECT json_object_agg(name, args -> name) FROM json_object_keys(options -> 'defaults') name
               WHERE args -> name IS NOT NULL) END
$$;
