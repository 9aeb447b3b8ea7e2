-- A schedule's last ten runs, newest first.
CREATE FUNCTION jobyard.recent_runs(schedule_name text) RETURNS json
LANGUAGE plpgsql STABLE SET timezone = 'UTC'
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (
        SELECT coalesce(json_agg(run), '[]') FROM (
            SELECT r.*, CASE WHEN r.is_workflow THEN (SELECT true FROM jobyard.workflow WHERE id = r.job_id)
                             ELSE (SELECT true FROM jobyard.any_job WHERE id = r.job_id LIMIT 1) END IS NOT NULL AS kept
            FROM jobyard.run_states(schedule_name) r ORDER BY seq DESC LIMIT 10
        ) run);
END $$;
