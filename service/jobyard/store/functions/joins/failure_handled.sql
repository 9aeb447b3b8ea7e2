-- Whether a job may have acted on its join's failure: it began another checkpoint, it has ended, or it is running now.
-- So it has if it no longer has this join, as after a retry from an earlier checkpoint.
CREATE FUNCTION jobyard.failure_handled(parent_job uuid, join_name text, flow uuid) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((
        SELECT c.state = 'failed'
               AND (c.acted_on OR coalesce((SELECT j.state = 'active' FROM jobyard.live_job j WHERE j.id = parent_job), true))
        FROM jobyard.checkpoint c WHERE c.job_id = parent_job AND c.name = join_name AND c.workflow_id = flow), true);
END $$;
