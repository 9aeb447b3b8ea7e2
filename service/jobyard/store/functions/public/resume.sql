-- Resumes a queue, a tenant or a limit key in the caller's transaction, and returns whether it was paused.
-- Its rights and its parameters follow the same rules as those of enqueue.
CREATE OR REPLACE FUNCTION jobyard.resume(scope text, name text, reason text DEFAULT NULL) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    entry constant jsonb := jobyard.entry_from_sql(scope, 'resume', name, reason);
    resumed constant boolean := jobyard.end_pause(scope, entry ->> 'target', NULL);
BEGIN
    IF resumed THEN
        PERFORM jobyard.record_action(entry, NULL, NULL);
    END IF;
    RETURN resumed;
END $$;
