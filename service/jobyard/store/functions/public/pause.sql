-- Pauses a queue, a tenant or a limit key in the caller's transaction, and returns whether that changed anything.
-- Its rights and its parameters follow the same rules as those of enqueue.
CREATE OR REPLACE FUNCTION jobyard.pause(scope text, name text, duration interval DEFAULT NULL, reason text DEFAULT NULL)
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    entry constant jsonb := jobyard.entry_from_sql(scope, 'pause', name, reason);
    done record;
BEGIN
    SELECT * INTO done FROM jobyard.start_pause(
        scope, entry ->> 'target', jobyard.check_duration(duration, 'duration', zero => false),
        entry ->> 'actor', entry ->> 'reason', NULL);
    IF done.outcome = 'unchanged' THEN
        RETURN false;
    END IF;
    PERFORM jobyard.record_action(
        entry, NULL, jsonb_build_object('seconds', done.lasts, 'in_force', nullif(done.outcome = 'changed', false)));
    RETURN true;
END $$;
