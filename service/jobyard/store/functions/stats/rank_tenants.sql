-- The first `most` tenants by each of five orders, of those whose names match the regular expression `pattern`, or only
-- the one that is `named`. A tenant is here if it has a live job, a pause or a limit, or has had work done `since`.
--
-- No worker counts for this. Work and failures are read from the jobs' own records, so they go when the jobs do.
-- `share` is of the seconds that all jobs have run since then, those with no tenant included.
CREATE FUNCTION jobyard.rank_tenants(named text, pattern text, most integer, since timestamptz)
RETURNS TABLE (
    name text, running bigint, backlog bigint, paused bigint, limited bigint, oldest timestamptz, unfinished bigint,
    dead_letters bigint, completed bigint, failures bigint, share double precision, controlled boolean, in_all bigint)
LANGUAGE plpgsql STABLE
SET jit = off SET max_parallel_workers_per_gather = 0 SET random_page_cost = 1.1 SET work_mem = '32MB'
SET enable_nestloop = off SET plan_cache_mode = force_custom_plan AS $$
#variable_conflict use_column
DECLARE
    now constant timestamptz := jobyard.clock();
    known constant jsonb := jobyard.restraints();
BEGIN
    RETURN QUERY
    WITH worked AS MATERIALIZED (
        SELECT tenant, count(*) FILTER (WHERE outcome = 'completed') AS completed,
               count(*) FILTER (WHERE outcome IN ('failed', 'timed_out')) AS failures,
               sum(greatest(date_part('epoch', ended - greatest(began, since)), 0)) AS seconds
        FROM (
            SELECT tenant, 'completed' AS outcome, started_at AS began, finished_at AS ended FROM jobyard.finished_job
            WHERE state = 'completed' AND finished_at >= since
            UNION ALL
            SELECT tenant, NULL, claimed_at, now FROM jobyard.live_job WHERE worker_id IS NOT NULL
            UNION ALL
            SELECT tenant, made ->> 'outcome', (made ->> 'started_at')::timestamptz, (made ->> 'finished_at')::timestamptz
            FROM (
                SELECT tenant, jsonb_array_elements(attempts) AS made
                FROM (SELECT tenant, attempts, finished_at FROM jobyard.live_job
                      UNION ALL SELECT tenant, attempts, finished_at FROM jobyard.finished_job) jobs
                WHERE attempts IS NOT NULL AND greatest(jobyard.attempt_end(attempts, -1), finished_at) >= since) tried
        ) runs WHERE ended >= since GROUP BY 1
    ), live AS (
        SELECT tenant, count(*) FILTER (WHERE state = 'active') AS running,
               count(*) FILTER (WHERE to_start AND run_at <= now AND standing IS NULL) AS backlog,
               count(*) FILTER (WHERE run_at <= now AND standing IN ('tenant_paused', 'key_paused')) AS paused,
               count(*) FILTER (WHERE run_at <= now AND standing IN ('tenant_limit', 'key_limit')) AS limited,
               min(run_at) FILTER (WHERE to_start AND run_at <= now) AS oldest,
               count(*) FILTER (WHERE state <> 'discarded') AS unfinished,
               count(*) FILTER (WHERE state = 'discarded') AS dead_letters
        FROM jobyard.standing_jobs(known)
        WHERE tenant IS NOT NULL AND (named IS NULL OR tenant = named COLLATE "C") GROUP BY 1
    ), controlled AS (
        SELECT name AS tenant FROM jobyard.job_limit WHERE scope = 'tenant'
        UNION SELECT name FROM jobyard.current_pause WHERE scope = 'tenant'
    ), everyone AS MATERIALIZED (
        SELECT tenant, coalesce(running, 0) AS running, coalesce(backlog, 0) AS backlog, coalesce(paused, 0) AS paused,
               coalesce(limited, 0) AS limited, oldest, coalesce(unfinished, 0) AS unfinished,
               coalesce(dead_letters, 0) AS dead_letters, coalesce(completed, 0) AS completed, coalesce(failures, 0) AS failures,
               coalesce(seconds / (SELECT nullif(sum(seconds), 0) FROM worked), 0) AS share,
               controlled.tenant IS NOT NULL AS controlled
        FROM live FULL JOIN worked USING (tenant) FULL JOIN controlled USING (tenant)
        WHERE tenant IS NOT NULL AND (named IS NULL OR tenant = named) AND (pattern IS NULL OR tenant ~ pattern)
    )
    -- The orders are those of ORDERS in operations/tenants.py.
    SELECT *, (SELECT count(*) FROM everyone) FROM (
        (SELECT * FROM everyone ORDER BY backlog + paused + limited DESC, tenant LIMIT most)
        UNION (SELECT * FROM everyone ORDER BY oldest, tenant LIMIT most)
        UNION (SELECT * FROM everyone ORDER BY share DESC, tenant LIMIT most)
        UNION (SELECT * FROM everyone ORDER BY failures DESC, dead_letters DESC, tenant LIMIT most)
        UNION (SELECT * FROM everyone ORDER BY controlled DESC, paused + limited DESC, tenant LIMIT most)
    ) firsts;
END $$;
