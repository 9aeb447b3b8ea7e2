-- Takes turns on limits until the transaction ends: a queue's, then its jobs' tenants' in one call, then their keys'.
-- Whoever holds these waits for no job's row, so the fixed order rules deadlock out.
CREATE FUNCTION jobyard.lock_limits(scope text, names text[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('jobyard.limits ' || scope), bucket)
    FROM (SELECT DISTINCT hashtext(name) & 1023 AS bucket FROM unnest(names) name ORDER BY 1) buckets;
END $$;
