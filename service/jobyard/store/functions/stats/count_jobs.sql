-- One pass over the live jobs or, below 100 percent, over that share of their pages. `new_in_short` and `new_in_long`
-- count the jobs that became due between the given times and `now`. `beyond_limits` are the due jobs for which their
-- tenants' limits have no room.
--
-- Compiling the statement would cost more than it saves, and helper processes would hide its cost from the
-- caller, who rests by it. The table keeps its size after a backlog has gone, so the condition on `id` and
-- the page cost let the planner reach the few jobs of a nearly empty table through the primary key.
CREATE FUNCTION jobyard.count_jobs(
    percent real, now timestamptz, short_from timestamptz, long_from timestamptz)
RETURNS TABLE (
    queue text, type text, state text, flags text[], waits_for text, standing text, jobs bigint, due bigint,
    oldest timestamptz, new_in_short bigint, new_in_long bigint, has_tenant boolean, beyond_limits bigint)
LANGUAGE plpgsql STABLE
SET jit = off SET max_parallel_workers_per_gather = 0 SET random_page_cost = 1 SET enable_sort = off
SET enable_nestloop = off SET plan_cache_mode = force_custom_plan AS $$
#variable_conflict use_column
DECLARE
    known constant jsonb := jobyard.restraints();
BEGIN
    -- Only workers move a job on when its time comes. With none, a due job still says `scheduled`.
    RETURN QUERY
    SELECT queue, type, state, flags, waits_for, standing, sum(jobs)::bigint, sum(due)::bigint, min(oldest),
           sum(new_in_short)::bigint, sum(new_in_long)::bigint, bool_or(has_tenant),
           sum(due - least(due, (known -> ('tenant-room ' || limited_tenant))::bigint))::bigint
    FROM (
        SELECT queue, type, state, flags, waits_for, standing, tenant IS NOT NULL AS has_tenant,
               CASE WHEN known ? ('tenant-room ' || tenant) THEN tenant END AS limited_tenant,
               count(*) AS jobs, count(*) FILTER (WHERE run_at <= now) AS due, min(run_at) AS oldest,
               count(*) FILTER (WHERE run_at >= short_from AND run_at <= now) AS new_in_short,
               count(*) FILTER (WHERE run_at >= long_from AND run_at <= now) AS new_in_long
        FROM (
            SELECT queue, type, state, flags, waits_for, tenant, run_at, standing
            FROM jobyard.standing_jobs(known) WHERE percent = 100 AND id >= '00000000-0000-0000-0000-000000000000'
            UNION ALL
            SELECT queue, type, state, flags, waits_for, tenant, run_at,
                   CASE WHEN finished_at IS NULL THEN jobyard.restraint_of(known, queue, tenant, limit_key, waits_for)
                        WHEN holds_group THEN 'holder' END COLLATE "C"
            FROM jobyard.live_job TABLESAMPLE SYSTEM (percent) WHERE percent < 100
        ) j GROUP BY 1, 2, 3, 4, 5, 6, 7, 8
    ) counted GROUP BY 1, 2, 3, 4, 5, 6;
END $$;
