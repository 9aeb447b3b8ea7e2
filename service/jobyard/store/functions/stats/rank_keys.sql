-- The first `most` limit keys, of those whose names match the regular expression `pattern`, or only the one that is
-- `named`: open breakers, then pauses, then the longest lines. A key is here if it has an unfinished job, a pause, a
-- breaker that has counted a failure, or an operator's limit.
--
-- `declared` is the limit that the next of its jobs carries.
CREATE FUNCTION jobyard.rank_keys(named text, pattern text, most integer)
RETURNS TABLE (
    name text, running bigint, in_line bigint, ready bigint, unfinished bigint, oldest timestamptz, in_all bigint,
    declared json)
LANGUAGE plpgsql STABLE
SET jit = off SET max_parallel_workers_per_gather = 0 SET random_page_cost = 1.1 SET work_mem = '32MB'
SET plan_cache_mode = force_custom_plan AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    WITH live AS (
        SELECT limit_key AS key, count(*) FILTER (WHERE state = 'active') AS running,
               count(*) FILTER (WHERE waits_for = 'limit') AS in_line, count(*) FILTER (WHERE state = 'available') AS ready,
               count(*) AS unfinished, min(run_at) FILTER (WHERE waits_for = 'limit' OR state = 'available') AS oldest
        FROM jobyard.live_job WHERE limit_key IS NOT NULL AND finished_at IS NULL AND (named IS NULL OR limit_key = named)
        GROUP BY 1
    ), firsts AS (
        SELECT key, coalesce(running, 0), coalesce(in_line, 0), coalesce(ready, 0), coalesce(unfinished, 0), oldest,
               count(*) OVER (), row_number() OVER (
                   ORDER BY opened_at IS NULL, paused IS NULL, coalesce(in_line, 0) DESC, coalesce(failures, 0) DESC,
                            coalesce(unfinished, 0) DESC, key) AS place
        FROM live FULL JOIN jobyard.breaker USING (key)
        FULL JOIN (SELECT name AS key, true AS paused FROM jobyard.current_pause WHERE scope = 'key') pauses USING (key)
        FULL JOIN (SELECT name AS key FROM jobyard.job_limit WHERE scope = 'key') limits USING (key)
        WHERE (named IS NULL OR key = named) AND (pattern IS NULL OR key ~ pattern)
        ORDER BY place LIMIT most
    )
    SELECT key, running, in_line, ready, unfinished, oldest, in_all, next_job.options -> 'limit'
    FROM firsts f (key, running, in_line, ready, unfinished, oldest, in_all, place) LEFT JOIN LATERAL (
        SELECT j.* FROM unnest('{limit, available, active, retryable, scheduled, pending}'::text[]) WITH ORDINALITY s (standing, turn),
        LATERAL (SELECT options FROM jobyard.live_job WHERE limit_key = f.key AND coalesce(waits_for, state) = s.standing
                 ORDER BY queue, -priority, run_at, seq LIMIT 1) j
        ORDER BY turn LIMIT 1) next_job ON true
    ORDER BY place;
END $$;
