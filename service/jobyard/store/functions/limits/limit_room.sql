-- How many more jobs a limit lets start now, or NULL if there is no limit, and the figures that decided it.
-- When a rate is used up, `frees_at` says when it allows another start. The answer is exact only under lock_limits.
--
-- `declared` is the limit that a key's job carries. An operator's figures replace it. Otherwise the key's other jobs
-- add to it: the lowest concurrency among the running ones holds too, and so does their rate if it has none.
-- `carried_rate` is the rate if it is the job's own. Only that is lent. Starts are logged for `counts_for`.
--
-- A key that is paused has no room. One whose breaker is open has room for a probe at most, and then `probing` is true.
--
-- It always gives one row. The planner inlines it, so one statement can ask about many keys. LIMIT and OFFSET keep each
-- part a lookup that is made once.
CREATE FUNCTION jobyard.limit_room(of_scope text, of_name text, declared json)
RETURNS TABLE (
    room integer, frees_at timestamptz, concurrency integer, rate integer, per interval, running integer,
    carried_rate integer, counts_for interval, probing boolean)
LANGUAGE sql STABLE AS $$
    SELECT least(held.concurrency - least(busy.jobs, held.concurrency), held.rate - least(used.starts, held.rate),
                 CASE WHEN pause.holds THEN 0 ELSE breaker.probing::integer END)::integer,
           CASE WHEN pause.holds THEN pause.paused_until
                WHEN breaker.next_probe_at > jobyard.clock() THEN breaker.next_probe_at
                WHEN used.starts >= held.rate THEN used.frees_at END,
           held.concurrency, held.rate, held.per, busy.jobs::integer, CASE WHEN rule.carried THEN rule.rate END,
           coalesce(held.per, lent.per), breaker.probing
    FROM (
        (SELECT false AS carried, l.concurrency, l.rate, l.per FROM jobyard.job_limit l
         WHERE l.scope = of_scope AND l.name = of_name AND num_nonnulls(l.concurrency, l.rate) > 0)
        UNION ALL
        SELECT of_scope = 'key', (declared ->> 'concurrency')::integer, (declared ->> 'rate')::integer,
               (declared ->> 'per')::double precision
        LIMIT 1) rule
    LEFT JOIN LATERAL (SELECT * FROM jobyard.bookmark_of(of_name) WHERE of_scope = 'key') mark ON true
    LEFT JOIN LATERAL (
        SELECT count(*) AS jobs, min((j.options #>> '{limit,concurrency}')::integer) FILTER (WHERE rule.carried) AS lowest
        FROM jobyard.live_job j
        WHERE (rule.carried OR rule.concurrency IS NOT NULL) AND CASE of_scope
            WHEN 'key' THEN j.limit_key = of_name AND coalesce(j.waits_for, j.state) = 'active'
                AND (j.queue, -j.priority, j.run_at, j.seq) >= (mark.queue, mark.rank, mark.run_at, mark.seq)
            WHEN 'tenant' THEN j.tenant = of_name AND (j.state = 'active') IS TRUE
            ELSE j.worker_id IS NOT NULL AND j.queue = of_name END) busy ON true
    LEFT JOIN LATERAL (
        SELECT * FROM jobyard.lent_rate(of_name) WHERE of_scope = 'key' AND rule.carried AND rule.rate IS NULL OFFSET 0
    ) lent ON true
    CROSS JOIN LATERAL (
        SELECT least(rule.concurrency, busy.lowest) AS concurrency, coalesce(rule.rate, lent.rate) AS rate,
               CASE WHEN rule.rate IS NOT NULL THEN rule.per * interval '1 second'
                    WHEN lent.rate IS NOT NULL THEN lent.per END AS per) held
    LEFT JOIN LATERAL (
        SELECT * FROM jobyard.rate_used(of_scope, of_name, held.per) WHERE held.rate IS NOT NULL OFFSET 0) used ON true
    LEFT JOIN LATERAL (
        SELECT true AS holds, p.paused_until FROM jobyard.current_pause p
        WHERE of_scope = 'key' AND p.scope = 'key' AND p.name = of_name OFFSET 0) pause ON true
    LEFT JOIN LATERAL (
        SELECT b.next_probe_at, b.next_probe_at <= jobyard.clock() AND NOT EXISTS (
            SELECT FROM jobyard.live_job j
            WHERE j.limit_key = of_name AND coalesce(j.waits_for, j.state) = 'active' AND j.claimed_at >= b.counts_from
        ) AS probing
        FROM jobyard.breaker b WHERE of_scope = 'key' AND b.key = of_name AND b.next_probe_at IS NOT NULL OFFSET 0
    ) breaker ON true
$$;
