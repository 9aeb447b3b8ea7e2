-- Everything that restraint_of needs to know, as one object, in which a lookup is a binary search. A join would leave
-- the planner to guess how many there are of each. Its keys, each followed by a space and a name:
--
--   tenant-paused, key-paused   a pause is in force, or the key's breaker is open and its next probe is not due
--   key-broken                  the key's breaker is open
--   key-line                    the key may have jobs in its line
--   tenant-room                 how many more jobs the tenant's limit lets start
--   idle                        how many slots could take a job of this queue now
CREATE FUNCTION jobyard.restraints() RETURNS jsonb
LANGUAGE plpgsql STABLE SET jit = off SET enable_nestloop = off AS $$
DECLARE
    now constant timestamptz := jobyard.clock();
    known jsonb;
BEGIN
    SELECT coalesce(jsonb_object_agg(what, true), '{}') INTO known FROM (
        SELECT scope || '-paused ' || name AS what FROM jobyard.current_pause WHERE scope <> 'queue'
        UNION ALL SELECT 'key-paused ' || key FROM jobyard.breaker WHERE next_probe_at > now
        UNION ALL SELECT 'key-broken ' || key FROM jobyard.breaker WHERE opened_at IS NOT NULL
    ) stopped;
    IF NOT EXISTS (SELECT FROM jobyard.limit_wakeup)
       AND NOT EXISTS (SELECT FROM jobyard.job_limit WHERE scope = 'tenant' AND num_nonnulls(concurrency, rate) > 0) THEN
        RETURN known;
    END IF;

    RETURN known || (
        WITH running AS MATERIALIZED (
            SELECT worker_id, queue, tenant, count(*) AS jobs FROM jobyard.live_job WHERE worker_id IS NOT NULL GROUP BY 1, 2, 3
        ), rules AS (
            SELECT name, concurrency, rate, per FROM jobyard.job_limit
            WHERE scope = 'tenant' AND num_nonnulls(concurrency, rate) > 0
        ), used AS (
            SELECT name, starts FROM rules, jobyard.rate_used('tenant', name, per * interval '1 second')
        ), serving AS (
            SELECT id AS worker_id, concurrency, queue COLLATE "C", (queues -> queue)::integer AS slots FROM (
                SELECT id, concurrency, queues, jsonb_object_keys(queues) AS queue FROM jobyard.worker
                WHERE state = 'running' AND NOT quiet AND heartbeat_at + lost_after >= now()) served
        )
        SELECT coalesce(jsonb_object_agg(what, number), '{}') FROM (
            SELECT DISTINCT 'key-line ' || key AS what, 1::numeric AS number FROM jobyard.limit_wakeup
            UNION ALL
            SELECT 'tenant-room ' || name, greatest(least(concurrency - coalesce(jobs, 0), rate - coalesce(starts, 0)), 0)
            FROM rules LEFT JOIN used USING (name)
            LEFT JOIN (SELECT tenant AS name, sum(jobs) AS jobs FROM running GROUP BY 1) busy USING (name)
            UNION ALL
            SELECT 'idle ' || queue, sum(greatest(least(concurrency - coalesce(in_all, 0), slots - coalesce(in_queue, 0)), 0))
            FROM serving
            LEFT JOIN (SELECT worker_id, sum(jobs) AS in_all FROM running GROUP BY 1) of_worker USING (worker_id)
            LEFT JOIN (SELECT worker_id, queue, sum(jobs) AS in_queue FROM running GROUP BY 1, 2) of_queue USING (worker_id, queue)
            GROUP BY queue
        ) figures);
END $$;
