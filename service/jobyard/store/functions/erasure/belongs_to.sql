-- Whether a job has an erasure's tenant or tag. The planner inlines it.
CREATE FUNCTION jobyard.belongs_to(subject jsonb, tenant text, tags text[]) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT (tenant = subject ->> 'tenant' OR subject ->> 'tag' = ANY (tags)) IS TRUE
$$;
