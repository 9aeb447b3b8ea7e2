-- The jobs and workflows of a schedule that may still run. A job counts for as long as what it has joined does.
CREATE FUNCTION jobyard.unfinished_runs(schedule_name text) RETURNS SETOF uuid
LANGUAGE sql STABLE AS $$
    SELECT r.job_id FROM jobyard.schedule_run r
    WHERE r.schedule = schedule_name AND r.state IS NULL
      AND ((SELECT j.finished_at IS NULL FROM jobyard.live_job j WHERE j.id = r.job_id) OR jobyard.has_join_under_way(r.job_id))
    UNION ALL
    SELECT id FROM jobyard.workflow WHERE schedule = schedule_name AND rested_at IS NULL
$$;
