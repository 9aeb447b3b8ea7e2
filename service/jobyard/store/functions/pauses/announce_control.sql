-- Tells workers that a pause or a limit has changed. They hand back what they had claimed ahead, and claim again.
-- A key's jobs are never claimed ahead, so only its line needs a look.
CREATE FUNCTION jobyard.announce_control(of_scope text, of_name text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF of_scope = 'key' THEN
        PERFORM jobyard.wake_limits(ARRAY[of_name]);
    ELSE
        PERFORM pg_notify('jobyard.pause', name), pg_notify('jobyard.wake', name)
        FROM jobyard.queue WHERE of_scope = 'tenant' OR name = of_name;
    END IF;
END $$;
