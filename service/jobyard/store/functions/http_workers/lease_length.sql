-- The seconds of a new lease: the job's own, or else those that the worker asks for. The planner inlines it.
CREATE FUNCTION jobyard.lease_length(options json, asked double precision) RETURNS double precision
LANGUAGE sql IMMUTABLE AS $$ SELECT coalesce((options ->> 'lease')::double precision, asked) $$;
