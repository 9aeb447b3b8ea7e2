-- Gives a waiting job a new due time. Returns 'moved', 'unchanged', 'expires' if the job would expire first,
-- 'suspended' if its handler's own wait decides when it goes on, or NULL if it is not waiting.
-- A job that has never started gives up its turn in its group.
CREATE FUNCTION jobyard.reschedule_job(job_id uuid, at timestamptz, delay double precision) RETURNS text
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET lock_timeout = '500ms' AS $$
DECLARE
    due constant timestamptz := jobyard.due_time(at, delay);
    job jobyard.live_job;
BEGIN
    SELECT * INTO job FROM jobyard.live_job WHERE id = job_id FOR UPDATE;
    IF NOT FOUND OR job.state IN ('active', 'discarded') THEN
        RETURN NULL;
    ELSIF job.waits_for IN ('message', 'sleep', 'join') THEN
        RETURN 'suspended';
    ELSIF job.expires_at <= due THEN
        RETURN 'expires';
    ELSIF job.run_at = due THEN
        RETURN 'unchanged';
    END IF;

    job.holds_group := job.holds_group AND job.attempts IS NOT NULL;
    job.waits_for := nullif(job.waits_for, 'limit');
    job.state := CASE
        WHEN job.waits_for IS NOT NULL OR (job.state = 'retryable' AND due > jobyard.clock()) THEN job.state
        ELSE jobyard.entry_state(due, job.group_key IS NOT NULL AND NOT job.holds_group) END;
    UPDATE jobyard.live_job SET run_at = due, state = job.state, holds_group = job.holds_group, waits_for = job.waits_for
    WHERE id = job_id;
    PERFORM jobyard.wake_groups(ARRAY[job.group_key]), jobyard.wake_for_job(job.state, job.queue, NULL, due);
    RETURN 'moved';
END $$;
