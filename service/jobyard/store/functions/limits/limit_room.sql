-- How many more jobs a limit lets start now, or NULL if there is no limit, and the figures that decided it.
-- When a rate is used up, `frees_at` says when it allows another start. The answer is exact only under lock_limits.
--
-- `declared` is the limit that a key's job carries. An operator's figures replace it. Otherwise the key's other jobs
-- add to it: the lowest concurrency among the running ones holds too, and so does their rate if it has none.
-- `carried_rate` is the rate if it is the job's own. Only that is lent, so it lapses once no job carries it that is
-- unfinished or whose start counts. Starts are still logged for `counts_for` then, in case another such job comes.
--
-- A key that is paused has no room. One whose breaker is open has room for a probe at most, and then `probing` is true.
CREATE FUNCTION jobyard.limit_room(
    of_scope text, of_name text, declared json, OUT room integer, OUT frees_at timestamptz,
    OUT concurrency integer, OUT rate integer, OUT per interval, OUT running integer, OUT carried_rate integer,
    OUT counts_for interval, OUT probing boolean)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rule jobyard.job_limit;
    by_operator boolean;
    used bigint;
    lent record;
    stopped record;
BEGIN
    SELECT * INTO rule FROM jobyard.job_limit WHERE scope = of_scope AND name = of_name;
    by_operator := num_nonnulls(rule.concurrency, rule.rate) > 0;
    IF NOT by_operator THEN
        IF of_scope <> 'key' THEN
            RETURN;
        END IF;
        rule := json_populate_record(rule, declared);
        carried_rate := rule.rate;
    END IF;
    concurrency := rule.concurrency;
    rate := rule.rate;

    IF NOT by_operator THEN
        SELECT count(*), least(rule.concurrency, min((options #>> '{limit,concurrency}')::integer)) INTO running, concurrency
        FROM jobyard.live_job WHERE limit_key = of_name AND coalesce(waits_for, state) = 'active';
    ELSIF concurrency IS NOT NULL AND of_scope = 'key' THEN
        SELECT count(*) INTO running FROM jobyard.live_job WHERE limit_key = of_name AND coalesce(waits_for, state) = 'active';
    ELSIF concurrency IS NOT NULL AND of_scope = 'tenant' THEN
        SELECT count(*) INTO running FROM jobyard.live_job WHERE CASE WHEN state = 'active' THEN tenant END = of_name;
    ELSIF concurrency IS NOT NULL THEN
        SELECT count(*) INTO running FROM jobyard.live_job WHERE worker_id IS NOT NULL AND queue = of_name;
    END IF;
    room := concurrency - least(running, concurrency);

    IF rate IS NOT NULL THEN
        per := rule.per * interval '1 second';
    ELSIF NOT by_operator THEN
        SELECT * INTO lent FROM (
            (SELECT true AS holds, (options #>> '{limit,per}')::double precision AS seconds,
                    (options #>> '{limit,rate}')::integer AS starts
             FROM jobyard.live_job
             WHERE limit_key = of_name AND finished_at IS NULL AND options #>> '{limit,rate}' IS NOT NULL
             ORDER BY 2 DESC, 3 LIMIT 1)
            UNION ALL
            -- In seconds, because a day of an interval is 23 or 25 hours long across a clock change.
            (SELECT u.counts_until > jobyard.clock(), date_part('epoch', u.counts_until - u.at), u.carried_rate
             FROM jobyard.rate_use u WHERE u.name = of_name AND u.carried_rate IS NOT NULL
             ORDER BY u.counts_until DESC LIMIT 1)
        ) rates ORDER BY holds DESC, seconds DESC, starts LIMIT 1;
        counts_for := lent.seconds * interval '1 second';
        IF lent.holds THEN
            rate := lent.starts;
            per := counts_for;
        END IF;
    END IF;
    counts_for := coalesce(per, counts_for);
    IF rate IS NOT NULL THEN
        SELECT coalesce(sum(starts), 0), min(at) + per INTO used, frees_at FROM jobyard.rate_use
        WHERE scope = of_scope AND name = of_name AND at > jobyard.clock() - per;
        room := least(room, greatest(rate - used, 0));
        frees_at := CASE WHEN used >= rate THEN frees_at END;
    END IF;

    IF of_scope = 'key' THEN
        SELECT p.paused_at, p.paused_until, b.next_probe_at, b.counts_from INTO stopped FROM (SELECT) one
        LEFT JOIN jobyard.current_pause p ON p.scope = 'key' AND p.name = of_name
        LEFT JOIN jobyard.breaker b ON b.key = of_name;
        IF stopped.paused_at IS NOT NULL THEN
            room := 0;
            frees_at := stopped.paused_until;
        ELSIF stopped.next_probe_at > jobyard.clock() THEN
            room := 0;
            frees_at := stopped.next_probe_at;
        ELSIF stopped.next_probe_at IS NOT NULL THEN
            probing := NOT EXISTS (
                SELECT FROM jobyard.live_job
                WHERE limit_key = of_name AND coalesce(waits_for, state) = 'active' AND claimed_at >= stopped.counts_from);
            room := least(room, probing::integer);
        END IF;
    END IF;
END $$;
