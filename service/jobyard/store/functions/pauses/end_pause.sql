-- Resumes a queue, a key or a tenant, and returns whether it was paused. A key's open breaker is closed too.
-- If the pause has changed or the breaker has opened since it was `seen`, nothing changes, and the result is NULL.
CREATE FUNCTION jobyard.end_pause(of_scope text, of_name text, seen timestamptz) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    paused boolean;
    changed timestamptz;
    opened timestamptz;
BEGIN
    SELECT changed_at INTO changed FROM jobyard.current_pause WHERE scope = of_scope AND name = of_name FOR UPDATE;
    paused := FOUND;
    IF of_scope = 'key' AND EXISTS (SELECT FROM jobyard.breaker WHERE key = of_name AND opened_at IS NOT NULL) THEN
        PERFORM jobyard.lock_limits('key', ARRAY[of_name]);
        SELECT opened_at INTO opened FROM jobyard.breaker WHERE key = of_name;
    END IF;
    IF NOT paused AND opened IS NULL THEN
        RETURN false;
    ELSIF greatest(changed, opened) > seen THEN
        RETURN NULL;
    END IF;
    DELETE FROM jobyard.pause WHERE paused AND scope = of_scope AND name = of_name;
    DELETE FROM jobyard.breaker WHERE opened IS NOT NULL AND key = of_name;
    PERFORM jobyard.announce_control(of_scope, of_name);
    RETURN true;
END $$;
