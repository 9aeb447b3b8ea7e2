-- Pauses or resumes a queue, whether or not it has been used. Returns whether that changed anything.
CREATE OR REPLACE FUNCTION jobyard.pause_queue(queue_name text, pause boolean) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF pause THEN
        INSERT INTO jobyard.queue AS q (name, paused_at) VALUES (queue_name, jobyard.clock())
        ON CONFLICT (name) DO UPDATE SET paused_at = excluded.paused_at WHERE q.paused_at IS NULL;
    ELSE
        UPDATE jobyard.queue SET paused_at = NULL WHERE name = queue_name AND paused_at IS NOT NULL;
    END IF;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM pg_notify(CASE WHEN pause THEN 'jobyard.pause' ELSE 'jobyard.wake' END, queue_name);
    RETURN true;
END $$;
