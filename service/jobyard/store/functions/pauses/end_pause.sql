-- Resumes a queue, a key or a tenant, and returns whether it was paused.
-- A pause that has changed since it was `seen` stays, and gives NULL.
CREATE FUNCTION jobyard.end_pause(of_scope text, of_name text, seen timestamptz) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM jobyard.current_pause WHERE scope = of_scope AND name = of_name AND (changed_at > seen) IS NOT TRUE;
    IF NOT FOUND THEN
        RETURN nullif(jobyard.is_paused(of_scope, of_name), true);
    END IF;
    PERFORM jobyard.announce_control(of_scope, of_name);
    RETURN true;
END $$;
