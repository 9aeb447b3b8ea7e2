-- A request's unique key, and then the others under which the same job may be stored. The planner inlines it.
CREATE FUNCTION jobyard.keys_of(job jobyard.new_job) RETURNS text[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY[jobyard.key_of(job.unique_key, job.unique_by, job.tenant)]
        || CASE WHEN job.unique_formerly IS NOT NULL THEN jobyard.keys_of_forms(job.unique_formerly, job.tenant) END
$$;
