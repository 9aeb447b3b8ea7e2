-- Folds the tally into minutes, and forgets old minutes, departed workers and spent rates.
CREATE OR REPLACE FUNCTION jobyard.roll_up_stats() RETURNS void
LANGUAGE plpgsql SET jit = off AS $$
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtext('jobyard.roll_up_stats'), 0) THEN
        RETURN;
    END IF;

    WITH taken AS (DELETE FROM jobyard.tally RETURNING *)
    INSERT INTO jobyard.rollup AS r
    SELECT date_trunc('minute', at, 'UTC'), queue, type, sum(completed), sum(retried), sum(failed), sum(cancelled),
           sum(timed), sum(duration_seconds), sum(wait_seconds)
    FROM taken GROUP BY 1, 2, 3
    ON CONFLICT (at, queue, type) DO UPDATE SET
        completed = r.completed + excluded.completed, retried = r.retried + excluded.retried,
        failed = r.failed + excluded.failed, cancelled = r.cancelled + excluded.cancelled,
        timed = r.timed + excluded.timed, duration_seconds = r.duration_seconds + excluded.duration_seconds,
        wait_seconds = r.wait_seconds + excluded.wait_seconds;

    DELETE FROM jobyard.rollup WHERE at < jobyard.clock() - interval '30 days';
    DELETE FROM jobyard.rate_use WHERE counts_until < jobyard.clock() - interval '1 minute';
    DELETE FROM jobyard.worker WHERE id IN (
        SELECT id FROM jobyard.worker
        WHERE state IN ('stopped', 'lost') AND heartbeat_at + lost_after < now() - interval '1 hour'
        FOR UPDATE SKIP LOCKED);
END $$;
