-- Whether a job that begins to wait has just kept the result of a ctx.run. To a breaker that is a success: such a job
-- may not complete for days. Only its last checkpoints are read, so a long loop of waits costs no more each time.
CREATE FUNCTION jobyard.kept_work_since(of_job uuid, claimed_at timestamptz) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM (
            SELECT kind, state, finished_at FROM jobyard.checkpoint WHERE job_id = of_job ORDER BY number DESC LIMIT 20
        ) latest
        WHERE kind = 'run' AND state = 'completed' AND finished_at >= claimed_at);
END $$;
