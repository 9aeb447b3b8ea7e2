-- What a tenant's unfinished jobs are: the `most` commonest pairs of queue and type.
CREATE FUNCTION jobyard.tenant_jobs(named text, most integer)
RETURNS TABLE (queue text, type text, running bigint, backlog bigint, unfinished bigint, oldest timestamptz)
LANGUAGE plpgsql STABLE
SET jit = off SET max_parallel_workers_per_gather = 0 SET enable_nestloop = off SET plan_cache_mode = force_custom_plan AS $$
#variable_conflict use_column
DECLARE
    now constant timestamptz := jobyard.clock();
    known constant jsonb := jobyard.restraints();
BEGIN
    RETURN QUERY
    SELECT queue, type, count(*) FILTER (WHERE state = 'active'),
           count(*) FILTER (WHERE to_start AND run_at <= now AND standing IS NULL), count(*),
           min(run_at) FILTER (WHERE to_start AND run_at <= now)
    FROM jobyard.standing_jobs(known) WHERE tenant = named COLLATE "C" AND state <> 'discarded'
    GROUP BY 1, 2 ORDER BY 5 DESC, queue COLLATE "C", type COLLATE "C" LIMIT most;
END $$;
