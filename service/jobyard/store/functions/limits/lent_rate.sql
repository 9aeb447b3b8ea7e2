-- The rate that a key's jobs lend to those that carry none: one row or none. The planner inlines it.
--
-- It lapses once no job carries it that is unfinished or whose start counts. `rate` is NULL then, but `per` stays for
-- a while, so that starts are still logged in case another such job comes.
CREATE FUNCTION jobyard.lent_rate(of_key text) RETURNS TABLE (rate integer, per interval)
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN holds THEN starts END, seconds * interval '1 second' FROM (
        (SELECT true AS holds, (options #>> '{limit,per}')::double precision AS seconds,
                (options #>> '{limit,rate}')::integer AS starts
         FROM jobyard.live_job
         WHERE limit_key = of_key AND finished_at IS NULL AND options #>> '{limit,rate}' IS NOT NULL
         ORDER BY 2 DESC, 3 LIMIT 1)
        UNION ALL
        -- In seconds, because a day of an interval is 23 or 25 hours long across a clock change.
        (SELECT u.counts_until > jobyard.clock(), date_part('epoch', u.counts_until - u.at), u.carried_rate
         FROM jobyard.rate_use u WHERE u.name = of_key AND u.carried_rate IS NOT NULL
         ORDER BY u.counts_until DESC LIMIT 1)
    ) rates ORDER BY holds DESC, seconds DESC, starts LIMIT 1
$$;
