-- Pauses a key because a handler asked. A pause that is in force only ever gets longer, and an operator's stays
-- theirs, with their reason.
CREATE FUNCTION jobyard.snooze_key(snooze jobyard.key_result) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    now constant timestamptz := jobyard.clock();
    until constant timestamptz := now + snooze.pause_for * interval '1 second';
BEGIN
    DELETE FROM jobyard.pause WHERE scope = 'key' AND name = snooze.key AND paused_until <= now;
    INSERT INTO jobyard.pause AS was VALUES ('key', snooze.key, now, until, now, snooze.job_type, snooze.reason, snooze.job_id)
    ON CONFLICT (scope, name) DO UPDATE SET paused_until = until, changed_at = now WHERE was.paused_until < until;
    IF FOUND THEN
        PERFORM jobyard.record_for_key(
            'key.pause', snooze.key, snooze.job_type, snooze.reason, snooze.job_id, jsonb_build_object('seconds', snooze.pause_for));
    END IF;
END $$;
