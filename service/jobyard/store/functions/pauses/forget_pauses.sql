-- Forgets pauses that ran out a day ago, and the breakers of keys that have no jobs left and last failed an hour ago.
-- Until then, forecasts and verdicts ask what was paused, and a key whose jobs come one by one keeps its count.
CREATE FUNCTION jobyard.forget_pauses() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    now constant timestamptz := jobyard.clock();
    idle record;
BEGIN
    DELETE FROM jobyard.pause WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM jobyard.pause WHERE paused_until < now - interval '24 hours' LIMIT 2000 FOR UPDATE SKIP LOCKED));
    FOR idle IN
        DELETE FROM jobyard.breaker WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM jobyard.breaker b
            WHERE failed_at < now - interval '1 hour'
              AND (SELECT true FROM jobyard.live_job WHERE limit_key = b.key AND finished_at IS NULL LIMIT 1) IS NULL
            LIMIT 2000 FOR UPDATE SKIP LOCKED))
        RETURNING key, opened_at
    LOOP
        CONTINUE WHEN idle.opened_at IS NULL;
        PERFORM jobyard.record_for_key('key.recover', idle.key, 'circuit breaker', 'It has no jobs left.');
    END LOOP;
END $$;
