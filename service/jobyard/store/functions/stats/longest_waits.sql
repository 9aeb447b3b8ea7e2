-- For each of these queues whose oldest job has waited for its objective: the tenant that has most of the backlog
-- (`standing` is NULL), and the tenant and the key whose limits hold back most jobs. Each comes with the number of its
-- `others`, and their oldest job. Jobs with no tenant count as one tenant, with no name.
CREATE FUNCTION jobyard.longest_waits(queues text[], waits double precision[], default_objective double precision, now timestamptz)
RETURNS TABLE (
    queue text, standing text, name text, jobs bigint, oldest timestamptz, others bigint, others_oldest timestamptz, job_id uuid)
LANGUAGE plpgsql STABLE
SET jit = off SET max_parallel_workers_per_gather = 0 SET enable_nestloop = off SET plan_cache_mode = force_custom_plan AS $$
#variable_conflict use_column
DECLARE
    behind constant text[] := ARRAY(
        SELECT asked.name FROM unnest(queues, waits) asked (name, wait) LEFT JOIN jobyard.queue q ON q.name = asked.name
        WHERE wait >= coalesce(q.objective, default_objective));
    known jsonb;
BEGIN
    IF behind = '{}' THEN
        RETURN;
    END IF;
    known := jobyard.restraints();
    RETURN QUERY
    WITH counted AS (
        SELECT queue, standing, CASE WHEN standing = 'key_limit' THEN limit_key ELSE tenant END COLLATE "C" AS name,
               count(*) AS jobs, min(run_at) AS oldest
        FROM jobyard.standing_jobs(known)
        WHERE queue = ANY (behind) AND to_start AND run_at <= now GROUP BY 1, 2, 3
    ), ranked AS (
        SELECT *, row_number() OVER (PARTITION BY queue, standing ORDER BY jobs DESC, name) = 1 AS most
        FROM counted WHERE standing IS NULL OR standing IN ('key_limit', 'tenant_limit')
    ), longest AS (
        SELECT queue, standing, min(name) FILTER (WHERE most) AS name, max(jobs) AS jobs, min(oldest) FILTER (WHERE most),
               count(*) - 1, min(oldest) FILTER (WHERE NOT most)
        FROM ranked GROUP BY 1, 2
    )
    SELECT longest.*, (
        SELECT id FROM jobyard.live_job j
        WHERE standing = 'key_limit' AND j.limit_key = longest.name AND j.queue = longest.queue
          AND coalesce(waits_for, state) IN ('limit', 'available')
        ORDER BY coalesce(waits_for, state), j.queue, -priority, run_at, seq LIMIT 1)
    FROM longest;
END $$;
