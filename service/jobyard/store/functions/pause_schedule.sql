-- Pauses a schedule for so many seconds or, with NULL, until it is resumed.
-- Returns whether that changed anything, or NULL if there is no such schedule.
CREATE OR REPLACE FUNCTION jobyard.pause_schedule(schedule_name text, seconds double precision) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    until constant timestamptz := coalesce(jobyard.clock() + seconds * interval '1 second', 'infinity');
    was timestamptz;
BEGIN
    SELECT paused_until INTO was FROM jobyard.schedule WHERE name = schedule_name AND NOT deleted FOR UPDATE;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    UPDATE jobyard.schedule SET paused_until = until WHERE name = schedule_name;
    PERFORM jobyard.wake_schedule(schedule_name);
    RETURN until IS DISTINCT FROM was;
END $$;
