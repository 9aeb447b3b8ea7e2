-- Makes a join's jobs and its checkpoint together, unless the running job has that checkpoint already. If it has, and
-- the checkpoint says try_again, the failed steps are retried. So repeating a call is harmless.
--
-- Returns the checkpoint as it then stands. The `state` is NULL if the worker no longer holds the job, and 'refused',
-- with a message in `value`, if the jobs could never run. A job that is being cancelled starts nothing, and is told to wait.
CREATE FUNCTION jobyard.start_join(
    of_worker bigint, of_claim bigint, join_name text, jobs json, workflows json,
    OUT state text, OUT value json, OUT secrets json, OUT workflow_id uuid)
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    parent record;
    kept record;
    flow constant uuid := workflows -> 0 ->> 'id';
BEGIN
    -- A workflow is locked before a job.
    PERFORM jobyard.lock_workflows_around(ARRAY[c.workflow_id]) FROM jobyard.live_job j, jobyard.checkpoint c
    WHERE j.worker_id = of_worker AND j.claim = of_claim AND c.job_id = j.id AND c.name = join_name AND c.try_again;
    SELECT j.id, j.workflow_id, j.cancel_requested_at INTO parent FROM jobyard.live_job j
    WHERE j.worker_id = of_worker AND j.claim = of_claim FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN;
    ELSIF parent.cancel_requested_at IS NOT NULL THEN
        state := 'waiting';
        RETURN;
    END IF;

    SELECT c.workflow_id, c.try_again AND NOT c.acted_on AND c.state = 'failed' AS again INTO kept
    FROM jobyard.checkpoint c WHERE c.job_id = parent.id AND c.name = join_name;
    IF NOT FOUND THEN
        value := to_json(jobyard.group_deadlock(parent.id, jobs));
        IF value IS NOT NULL THEN
            state := 'refused';
            RETURN;
        END IF;
        INSERT INTO jobyard.checkpoint (job_id, number, started_at, workflow_id, name, kind, state)
        VALUES (parent.id, jobyard.last_checkpoint(parent.id) + 1, jobyard.clock(), flow, join_name, 'join', 'waiting');
        PERFORM jobyard.enqueue_jobs(jobs, workflows);
        UPDATE jobyard.workflow SET joined_by = parent.id, checkpoint = join_name, outer_id = parent.workflow_id WHERE id = flow;
        PERFORM jobyard.sum_up_workflows(ARRAY[flow]);  -- One with no jobs is over already.
    ELSIF kept.again THEN
        PERFORM jobyard.retry_join(parent.id, join_name, kept.workflow_id);
    END IF;
    SELECT c.state, c.value, c.secrets, c.workflow_id INTO state, value, secrets, workflow_id
    FROM jobyard.checkpoint c WHERE c.job_id = parent.id AND c.name = join_name;
END $$;
