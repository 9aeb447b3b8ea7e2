-- A schedule's runs as they stand now. Each job is looked up by its id, and only if its end is not on record.
-- A workflow is given the state of a job: pending until its turn, active until it is at rest, and discarded if it failed.
CREATE FUNCTION jobyard.run_states(schedule_name text)
RETURNS TABLE (
    seq bigint, job_id uuid, intended_at timestamptz, fired_at timestamptz, manual boolean, state text,
    finished_at timestamptz, is_workflow boolean)
LANGUAGE sql STABLE AS $$
    SELECT r.seq, r.job_id, r.intended_at, r.fired_at, r.manual, coalesce(r.state, j.state, 'discarded'),
           coalesce(r.finished_at, j.finished_at), r.is_workflow
    FROM jobyard.schedule_run r
    LEFT JOIN LATERAL (
        SELECT state, finished_at FROM jobyard.any_job WHERE id = r.job_id AND r.state IS NULL AND NOT r.is_workflow
        UNION ALL
        SELECT CASE WHEN rested_at IS NOT NULL THEN replace(state, 'failed', 'discarded')
                    WHEN (SELECT state = 'waiting' FROM jobyard.workflow_step WHERE workflow_id = id AND step = 0) THEN 'pending'
                    ELSE 'active' END, rested_at
        FROM jobyard.workflow WHERE id = r.job_id AND r.state IS NULL AND r.is_workflow
        LIMIT 1
    ) j ON true
    WHERE r.schedule = schedule_name
$$;
