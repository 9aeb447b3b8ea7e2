-- Counts these jobs' starts against a rate whose window is `per`, if there is one. The caller holds lock_limits.
--
-- A start is dated when its lock is held, not when its statement began, or a claim that had to wait would leave the
-- window early. It is also dated after the one before, so the running total grows with time even if the clock goes back.
CREATE FUNCTION jobyard.use_rate(of_scope text, of_name text, addresses tid[], per interval, carried integer DEFAULT NULL)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    now constant timestamptz := jobyard.clock() + jobyard.elapsed();
BEGIN
    IF per IS NOT NULL AND cardinality(addresses) > 0 THEN
        INSERT INTO jobyard.rate_use (scope, name, at, earlier, starts, counts_until, carried_rate, job_ids)
        SELECT of_scope, of_name, dated, coalesce(latest.earlier + latest.starts, 0), cardinality(addresses), dated + per,
               carried, ARRAY(SELECT id FROM jobyard.live_job WHERE ctid = ANY (addresses))
        FROM (SELECT) one LEFT JOIN (
            SELECT at, earlier, starts FROM jobyard.rate_use WHERE scope = of_scope AND name = of_name ORDER BY at DESC LIMIT 1
        ) latest ON true,
        LATERAL (SELECT greatest(now, latest.at + interval '1 microsecond') AS dated) d;
    END IF;
END $$;
