-- A request's unique key, and then the others under which the same job may be stored: by an alias of its type, with
-- the defaults that it was given, or with its values spelled as they were sent.
CREATE FUNCTION jobyard.keys_of(job jobyard.new_job) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    keys text[] := ARRAY[jobyard.key_of(job.unique_key, job.unique_by, job.tenant)];
BEGIN
    IF job.unique_formerly IS NOT NULL THEN
        keys := keys || ARRAY(SELECT jobyard.key_of(NULL, form, job.tenant) FROM json_array_elements(job.unique_formerly) form);
    END IF;
    RETURN keys;
END $$;
