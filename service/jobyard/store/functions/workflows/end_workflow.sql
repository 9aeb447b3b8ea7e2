-- Cancels the steps of a workflow that the caller has locked, unless it has finished. What they have joined is left to
-- upkeep. The caller sets a short lock_timeout, and sums the workflow up afterwards.
CREATE FUNCTION jobyard.end_workflow(flow uuid) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    released uuid[];
BEGIN
    IF NOT EXISTS (SELECT FROM jobyard.workflow WHERE id = flow AND finished_at IS NULL) THEN
        RETURN;
    END IF;
    PERFORM jobyard.drop_steps(flow, 0, 2147483647, 'cancelled');
    released := ARRAY(
        SELECT job_id FROM jobyard.workflow_step WHERE workflow_id = flow AND job_id IS NOT NULL AND state IN ('running', 'failed'));
    PERFORM jobyard.stop_jobs(released);
    PERFORM jobyard.abandon_joins(ARRAY(SELECT id FROM jobyard.live_job WHERE id = ANY (released)));
    -- A job that is still running keeps its step open, so that its result is recorded if it gets one.
    -- That includes one whose retry the step has yet to hear of.
    UPDATE jobyard.workflow_step s SET state = 'cancelled'
    WHERE workflow_id = flow AND (state = 'failed' OR (state = 'running' AND job_id IS NULL))
      AND (SELECT j.state = 'active' FROM jobyard.live_job j WHERE j.id = s.job_id) IS NOT TRUE;
END $$;

-- The same for upkeep, which waits for nobody. If one of the jobs is locked, it asks again and returns false.
CREATE FUNCTION jobyard.try_end_workflow(flow uuid) RETURNS boolean
LANGUAGE plpgsql SET lock_timeout = '5ms' AS $$
BEGIN
    PERFORM jobyard.end_workflow(flow);
    RETURN true;
EXCEPTION WHEN lock_not_available THEN
    PERFORM jobyard.wake_workflows(ARRAY[flow], 'cancel');
    RETURN false;
END $$;
