-- Up to `most` stops of the round at one priority: those after the spot `after`, and round the end as far as `last`.
-- If the two are equal, that is the whole round. A stop up to `began` has had its turn in `this_round`.
--
-- It is a loose index scan: one descent for each tenant, however many jobs it has. `marks` lists tenants with the
-- `run_at` and `seq` of a job that was claimed. Their scans start there, and so do not wade through dead index
-- entries. A tenant with no job after its mark is read from its start, so a mark never costs a turn.
CREATE FUNCTION jobyard.next_stops(
    of_queue text, of_key text, of_priority smallint, known_types text[], forbidden text[], marks jsonb,
    after bigint, last bigint, most integer, began bigint, this_round bigint)
RETURNS jobyard.turn_stop[] LANGUAGE plpgsql STABLE SET enable_memoize = off AS $$
DECLARE
    the_end constant bigint := 1::bigint << 62;
    marked bigint[] := '{}';
    times timestamptz[];
    seqs bigint[];
    any_limits boolean;
    any_pauses boolean;
BEGIN
    IF marks IS NOT NULL THEN
        SELECT coalesce(array_agg(spot), '{}'), array_agg(run_at), array_agg(seq) INTO marked, times, seqs FROM (
            SELECT coalesce(jobyard.tenant_spot(tenant), 0) AS spot, run_at, seq
            FROM jsonb_to_recordset(marks) m (priority smallint, tenant text, run_at timestamptz, seq bigint)
            WHERE priority = of_priority ORDER BY 1) sorted;
    END IF;
    SELECT EXISTS (SELECT FROM jobyard.job_limit WHERE scope = 'tenant'),
           EXISTS (SELECT FROM jobyard.pause WHERE scope = 'tenant')
    INTO any_limits, any_pauses;

    RETURN ARRAY(
        SELECT (stop.spot, stop.tenant, coalesce(rule.weight, 1), CASE WHEN pause.holds THEN 0 ELSE rule.room END,
                CASE WHEN pause.holds IS NULL THEN rule.frees_at END, this_round + (stop.spot <= began)::integer,
                stop.address, stop.run_at, stop.seq)::jobyard.turn_stop
        FROM (VALUES (after, CASE WHEN after < last THEN last ELSE the_end END),
                     (-1, CASE WHEN after < last THEN -1 ELSE last END)) stretch (low, high),
        LATERAL (
            WITH RECURSIVE walk AS (
                SELECT greatest(low, 0) AS spot, NULL::text COLLATE "C" AS tenant, plain.*
                FROM (SELECT) one LEFT JOIN (
                    SELECT * FROM jobyard.jobs_after(of_queue, of_key, of_priority, known_types, forbidden, NULL, times[1], seqs[1])
                    WHERE marked[1] = 0 AND low < 0 AND high >= 0
                    UNION ALL
                    SELECT * FROM jobyard.jobs_after(of_queue, of_key, of_priority, known_types, forbidden, NULL, '-infinity', 0)
                    WHERE low < 0 AND high >= 0
                    LIMIT 1) plain ON true
                UNION ALL
                SELECT following.* FROM walk, LATERAL (SELECT width_bucket(walk.spot, marked) + 1 AS mark) m, LATERAL (
                    (SELECT * FROM jobyard.tenants_jobs(of_queue, of_key, of_priority, known_types, forbidden) t
                     WHERE t.spot > walk.spot AND t.spot <= least(marked[mark] - 1, high)
                     ORDER BY t.spot, t.run_at, t.seq LIMIT 1)
                    UNION ALL
                    (SELECT * FROM jobyard.tenants_jobs(of_queue, of_key, of_priority, known_types, forbidden) t
                     WHERE t.spot = marked[mark] AND marked[mark] <= high AND (t.run_at, t.seq) > (times[mark], seqs[mark])
                     ORDER BY t.run_at, t.seq LIMIT 1)
                    UNION ALL
                    (SELECT * FROM jobyard.tenants_jobs(of_queue, of_key, of_priority, known_types, forbidden) t
                     WHERE t.spot >= marked[mark] AND t.spot <= high
                     ORDER BY t.spot, t.run_at, t.seq LIMIT 1)
                    LIMIT 1) following
            )
            SELECT * FROM walk WHERE address IS NOT NULL
        ) stop
        LEFT JOIN LATERAL (
            SELECT true AS holds FROM jobyard.current_pause WHERE any_pauses AND scope = 'tenant' AND name = stop.tenant LIMIT 1
        ) pause ON true
        LEFT JOIN LATERAL (
            SELECT l.weight, r.room, r.frees_at FROM jobyard.job_limit l
            LEFT JOIN LATERAL (
                SELECT * FROM jobyard.limit_room('tenant', l.name, NULL)
                WHERE coalesce(l.concurrency, l.rate) IS NOT NULL OFFSET 0) r ON true
            WHERE any_limits AND l.scope = 'tenant' AND l.name = stop.tenant LIMIT 1
        ) rule ON true
        LIMIT most);
END $$;
