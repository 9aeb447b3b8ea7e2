-- For a run that the caller has just buried as overtaken or expired. It stays as a dead letter, unless an earlier one
-- still tells of the same stretch of failures. Then it goes to history, so that a schedule which fails every second
-- for a week leaves one dead letter.
--
-- Where every tick must be done, each run stays. So does one that locks its group or holds producers' items,
-- and so does a workflow's step.
CREATE FUNCTION jobyard.keep_one_dead_letter(run uuid) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    dead record;
BEGIN
    SELECT j.schedule, j.reason, s.dead_letter AS earlier INTO dead
    FROM jobyard.live_job j JOIN jobyard.schedule s ON s.name = j.schedule
    WHERE j.id = run AND s.overlap IN ('skip', 'cancel') AND NOT j.lock_on_failure AND j.options ->> 'items' IS NULL
      AND j.workflow_id IS NULL;
    IF NOT FOUND THEN
        RETURN;
    ELSIF EXISTS (
        SELECT FROM jobyard.live_job j
        WHERE j.id = dead.earlier AND j.id <> run
          AND j.finished_at > coalesce(jobyard.last_success(dead.schedule), '-infinity')
    ) THEN
        PERFORM jobyard.archive_jobs(ARRAY[run], 'discarded', dead.reason);
    ELSE
        -- Expiry holds jobs, and so must not wait for a schedule. At worst the next run is kept as well.
        UPDATE jobyard.schedule SET dead_letter = run
        WHERE name = (SELECT name FROM jobyard.schedule WHERE name = dead.schedule FOR UPDATE SKIP LOCKED);
    END IF;
END $$;
