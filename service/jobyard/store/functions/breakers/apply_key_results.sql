-- Pauses the keys that handlers have snoozed, and counts failures against breakers.
-- It takes these keys' limits, so call it once in a transaction, when no more rows are to be waited for.
CREATE FUNCTION jobyard.apply_key_results(results jobyard.key_result[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    r jobyard.key_result;
    failures constant jobyard.key_result[] := ARRAY(
        SELECT f FROM unnest(results) f
        WHERE f.error IS NOT NULL AND (
            f.break_after IS NOT NULL OR (SELECT true FROM jobyard.breaker WHERE key = f.key)
            OR (SELECT break_after IS NOT NULL FROM jobyard.job_limit WHERE scope = 'key' AND name = f.key))
        ORDER BY f.ended_at);
BEGIN
    FOR r IN SELECT DISTINCT ON (key) * FROM unnest(results) WHERE pause_for > 0 ORDER BY key, pause_for DESC LOOP
        PERFORM jobyard.snooze_key(r);
    END LOOP;
    PERFORM jobyard.lock_limits('key', ARRAY(SELECT key FROM unnest(failures)));
    FOREACH r IN ARRAY failures LOOP
        PERFORM jobyard.count_failure(r);
    END LOOP;
END $$;
