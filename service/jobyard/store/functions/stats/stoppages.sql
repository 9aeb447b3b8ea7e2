-- The tenants and keys that are paused, and the keys whose breakers are open: the oldest `most` of each cause, with how
-- many there are of it `in_all`. `jobs` are the due ones among the first `enough` of its jobs, which is `exact` if it has
-- no more. `job_id` is any job of a key.
--
-- A breaker whose key has no job to start holds nothing back. A handler's short pause is routine. Both are left out.
CREATE FUNCTION jobyard.stoppages(most integer, enough integer, routine interval)
RETURNS TABLE (
    cause text, name text, since timestamptz, until timestamptz, by text, why text, failures integer, in_all bigint,
    jobs bigint, exact boolean, job_id uuid)
LANGUAGE plpgsql STABLE SET jit = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
DECLARE
    now constant timestamptz := jobyard.clock();
    unstarted constant text[] := '{available, limit, pending, retryable, scheduled}';
    known jsonb;
BEGIN
    IF NOT EXISTS (SELECT FROM jobyard.current_pause WHERE scope <> 'queue')
       AND NOT EXISTS (SELECT FROM jobyard.breaker WHERE opened_at IS NOT NULL) THEN
        RETURN;
    END IF;
    known := jobyard.restraints();
    RETURN QUERY
    WITH stopped AS (
        SELECT scope || '_paused' AS cause, name, paused_at AS since, paused_until AS until, paused_by AS by, reason AS why,
               NULL::integer AS failures
        FROM jobyard.current_pause WHERE scope <> 'queue' AND (job_id IS NULL OR paused_at <= now - routine)
        UNION ALL
        SELECT 'breaker', key, opened_at, next_probe_at, NULL, last_error, failures
        FROM jobyard.breaker b, LATERAL (
            SELECT FROM jobyard.live_job WHERE limit_key = b.key
              AND coalesce(waits_for, state) IN ('active', 'available', 'limit', 'retryable')
            ORDER BY coalesce(waits_for, state) LIMIT 1) some_job
        WHERE opened_at IS NOT NULL
    ), ranked AS (
        SELECT *, count(*) OVER (PARTITION BY cause) AS in_all, row_number() OVER (PARTITION BY cause ORDER BY since, name) AS place
        FROM stopped
    )
    SELECT cause, name, since, until, by, why, failures, in_all, counted.due, counted.seen < enough,
           (SELECT id FROM jobyard.live_job WHERE cause <> 'tenant_paused' AND limit_key = ranked.name
            ORDER BY coalesce(waits_for, state) LIMIT 1)
    FROM (SELECT * FROM ranked WHERE place <= most) ranked, LATERAL (
        SELECT count(*) AS seen, count(*) FILTER (
            WHERE waits = ANY (unstarted) AND run_at <= now
              AND jobyard.restraint_of(known, queue, tenant, limit_key, waits_for) IN ('tenant_paused', 'key_paused')
              AND (waits <> 'pending' OR (
                  SELECT locked OR suspended FROM jobyard.group_holder WHERE group_key = its.group_key) IS NOT TRUE)) AS due
        FROM (
            (SELECT coalesce(waits_for, state) AS waits, run_at, queue, tenant, limit_key, waits_for, group_key
             FROM jobyard.live_job WHERE cause = 'tenant_paused' AND tenant = ranked.name
             ORDER BY state = 'active', id LIMIT enough)
            UNION ALL
            (SELECT coalesce(waits_for, state), run_at, queue, tenant, limit_key, waits_for, group_key FROM jobyard.live_job
             WHERE cause <> 'tenant_paused' AND limit_key = ranked.name AND coalesce(waits_for, state) = ANY (unstarted)
             ORDER BY 1 LIMIT enough)
        ) its) counted
    ORDER BY cause, place;
END $$;
