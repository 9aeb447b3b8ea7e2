-- One pass over the live jobs or, below 100 percent, over that share of their pages. The last two columns
-- count the jobs that became due between the given times and `now`. operations/backlog.py lists the same jobs.
--
-- Compiling the statement would cost more than it saves, and helper processes would hide its cost from the
-- caller, who rests by it. The table keeps its size after a backlog has gone, so the condition on `id` and
-- the page cost let the planner reach the few jobs of a nearly empty table through the primary key.
CREATE FUNCTION jobyard.count_jobs(
    percent real, now timestamptz, short_from timestamptz, long_from timestamptz)
RETURNS TABLE (
    queue text, type text, state text, flags text[], waits_for text, standing text, jobs bigint, due bigint,
    oldest timestamptz, new_in_short bigint, new_in_long bigint)
LANGUAGE plpgsql STABLE
SET jit = off SET max_parallel_workers_per_gather = 0 SET random_page_cost = 1 SET enable_sort = off
SET enable_nestloop = off SET plan_cache_mode = force_custom_plan AS $$
#variable_conflict use_column
BEGIN
    -- Only workers move a job on when its time comes. With none, a due job still says `scheduled`.
    RETURN QUERY
    SELECT j.queue, type, state, flags, waits_for,
           CASE WHEN waits_for IS NOT NULL OR j.group_key IS NULL THEN NULL
                WHEN holds_group THEN 'holder'
                WHEN finished_at IS NOT NULL THEN NULL
                WHEN holder.locked THEN 'locked'
                WHEN holder.suspended THEN 'behind_wait'
                WHEN holder.stopped OR holder.queue <> j.queue THEN 'held_up' END COLLATE "C",
           count(*), count(*) FILTER (WHERE run_at <= now), min(run_at),
           count(*) FILTER (WHERE run_at >= short_from AND run_at <= now),
           count(*) FILTER (WHERE run_at >= long_from AND run_at <= now)
    FROM (
        SELECT queue, type, state, flags, waits_for, group_key, holds_group, finished_at, run_at
        FROM jobyard.live_job WHERE percent = 100 AND id >= '00000000-0000-0000-0000-000000000000'
        UNION ALL
        SELECT queue, type, state, flags, waits_for, group_key, holds_group, finished_at, run_at
        FROM jobyard.live_job TABLESAMPLE SYSTEM (percent) WHERE percent < 100
    ) j LEFT JOIN (SELECT * FROM jobyard.group_holder WHERE percent = 100) holder ON holder.group_key = j.group_key
    GROUP BY 1, 2, 3, 4, 5, 6;
END $$;
