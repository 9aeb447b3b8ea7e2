-- Deletes those of the jobs that are dead letters, with their logs and checkpoints, and returns them. A group that one had
-- locked goes on, and to a workflow the step counts as cancelled. What one had joined is cancelled.
CREATE FUNCTION jobyard.delete_dead_letters(ids uuid[]) RETURNS uuid[]
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET lock_timeout = '500ms' AS $$
DECLARE
    deleted uuid[];
    unlocked text[];
    steps jobyard.step_change[];
BEGIN
    PERFORM jobyard.lock_workflows_within(jobyard.joins_of(ids));
    WITH locked AS MATERIALIZED (
        SELECT id, state FROM jobyard.live_job WHERE id = ANY (ids) ORDER BY worker_id, claim, id FOR UPDATE
    ), gone AS (
        DELETE FROM jobyard.live_job WHERE id = ANY (ARRAY(SELECT id FROM locked WHERE state = 'discarded'))
        RETURNING id, group_key, holds_group, workflow_id, step
    )
    SELECT array_agg(id), array_agg(group_key) FILTER (WHERE holds_group),
           array_agg((workflow_id, step, 'cancelled', NULL)::jobyard.step_change)
    INTO deleted, unlocked, steps FROM gone;
    DELETE FROM jobyard.job_log_open WHERE job_id = ANY (deleted);
    PERFORM jobyard.wake_groups(unlocked), jobyard.note_steps(steps);
    PERFORM jobyard.cancel_workflows(jobyard.joins_of(deleted));
    PERFORM jobyard.forget_checkpoints(deleted);
    RETURN coalesce(deleted, '{}');
END $$;
