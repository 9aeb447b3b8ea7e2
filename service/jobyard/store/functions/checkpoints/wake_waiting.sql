-- Asks upkeep to look at these jobs once this transaction has committed. It locks nothing, and NULLs are ignored.
-- A waiting job then goes on if one of its awaited checkpoints has ended, is past its `until`, or has its message.
CREATE FUNCTION jobyard.wake_waiting(ids uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO jobyard.job_wakeup (job_id) SELECT DISTINCT id FROM unnest(ids) id WHERE id IS NOT NULL;
    IF FOUND THEN
        PERFORM jobyard.wake_workers('');
    END IF;
END $$;
