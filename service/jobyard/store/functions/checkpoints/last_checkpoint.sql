-- The highest number among a job's checkpoints, or 0.
CREATE FUNCTION jobyard.last_checkpoint(of_job uuid) RETURNS integer
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_sort = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN coalesce((SELECT number FROM jobyard.checkpoint WHERE job_id = of_job AND number > 0 ORDER BY number DESC LIMIT 1), 0);
END $$;
