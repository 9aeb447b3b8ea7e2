-- The rate that a key's jobs lend to those that carry none. It always gives one row. The planner inlines it.
--
-- It lapses once no job carries it that is unfinished or whose start counts. `rate` is NULL then, but `per` stays for
-- a while, so that starts are still logged in case another such job comes.
-- Of two rates, the one with the longer window is lent, and then the lower.
CREATE FUNCTION jobyard.lent_rate(of_key text) RETURNS TABLE (rate integer, per interval)
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN from_log THEN logged.starts ELSE live.starts END,
           CASE WHEN from_log THEN logged.seconds ELSE coalesce(live.seconds, logged.seconds) END * interval '1 second'
    FROM (SELECT) one
    LEFT JOIN (
        SELECT (options #>> '{limit,per}')::double precision AS seconds, (options #>> '{limit,rate}')::integer AS starts
        FROM jobyard.live_job WHERE limit_key = of_key AND finished_at IS NULL AND options #>> '{limit,rate}' IS NOT NULL
        ORDER BY 1 DESC, 2 LIMIT 1) live ON true
    LEFT JOIN (
        -- In seconds, because a day of an interval is 23 or 25 hours long across a clock change.
        SELECT date_part('epoch', u.counts_until - u.at) AS seconds, u.carried_rate AS starts,
               u.counts_until > jobyard.clock() AS counts
        FROM jobyard.rate_use u WHERE u.name = of_key AND u.carried_rate IS NOT NULL
        ORDER BY u.counts_until DESC LIMIT 1) logged ON true,
    LATERAL (
        SELECT logged.counts AND ((-live.seconds, live.starts) < (-logged.seconds, logged.starts)) IS NOT TRUE AS from_log) choice
$$;
