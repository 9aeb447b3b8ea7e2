-- Deletes jobs from history ahead of the ring, with all that is kept beside them. Any that is gone already loses the latter.
--
-- Whatever writes a log or moves it holds this lock shared, and writes nothing for a job that is gone. So no line comes back.
CREATE FUNCTION jobyard.forget_jobs(ids uuid[]) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('jobyard.forget_jobs'), 0);
    WITH gone AS (
        DELETE FROM jobyard.finished_job WHERE id = ANY (ids) RETURNING id, schedule, state, finished_at
    )
    -- As remember_runs does. A run whose job is gone, and left no note, counts as failed.
    UPDATE jobyard.schedule_run r SET state = gone.state, finished_at = gone.finished_at
    FROM gone WHERE r.schedule = gone.schedule AND r.job_id = gone.id AND r.state IS NULL;

    -- An operator may have retried one meanwhile.
    ids := ARRAY(SELECT unnest(ids) EXCEPT SELECT id FROM jobyard.live_job WHERE id = ANY (ids));
    DELETE FROM jobyard.job_log WHERE job_id = ANY (ids);
    DELETE FROM jobyard.attempt_report WHERE job_id = ANY (ids);
    DELETE FROM jobyard.doubtful_attempt WHERE job_id = ANY (ids);
    PERFORM jobyard.forget_checkpoints(ids);
END $$;
