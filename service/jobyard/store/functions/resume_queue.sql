-- Returns whether the queue was paused.
CREATE OR REPLACE FUNCTION jobyard.resume_queue(queue_name text) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE jobyard.queue q SET paused_at = NULL, paused_until = NULL, paused_by = NULL, pause_reason = NULL
    WHERE name = queue_name AND jobyard.is_paused(q);
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM pg_notify('jobyard.wake', queue_name);
    RETURN true;
END $$;
