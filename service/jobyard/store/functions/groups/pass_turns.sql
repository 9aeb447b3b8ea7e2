-- Gives the turn to the head of each of these groups that has no holder. Call it at most once in a
-- transaction, and wait for no row afterwards: then the sorted locks cannot deadlock.
--
-- The look at a group is a new statement after its lock, and so sees every earlier look's result.
-- A member that commits too late to be seen brings its own wake-up row.
--
-- With `holders_deleted`, this transaction has deleted each group's holder. Others still see it, so there is no new one.
CREATE FUNCTION jobyard.pass_turns(keys text[], holders_deleted boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_nestloop = on SET enable_hashjoin = off
SET enable_mergejoin = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    now constant timestamptz := jobyard.clock();
    queues text[];
BEGIN
    -- Groups share 4,096 locks, which bounds what a fleet takes from PostgreSQL's lock table.
    PERFORM pg_advisory_xact_lock(hashtext('jobyard.groups'), bucket)
    FROM (SELECT DISTINCT hashtext(key) & 4095 AS bucket FROM unnest(keys) key ORDER BY 1) buckets;

    WITH heads AS MATERIALIZED (
        SELECT g.key, head.address
        FROM (SELECT DISTINCT key FROM unnest(keys) key) g, LATERAL (
            SELECT j.ctid AS address, j.state, j.run_at FROM jobyard.live_job j
            WHERE j.group_key = g.key AND NOT j.holds_group AND j.waits_for IS NULL AND j.finished_at IS NULL
              AND (holders_deleted OR NOT EXISTS (SELECT FROM jobyard.live_job h WHERE h.group_key = g.key AND h.holds_group))
            ORDER BY j.run_at, j.seq LIMIT 1
        ) head
        -- A pending job is due whatever `now` says: its producer may have begun after this call did.
        WHERE head.state = 'pending' OR head.run_at <= now
    ), promoted AS (
        UPDATE jobyard.live_job SET state = 'available', holds_group = true
        WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM jobyard.live_job WHERE ctid = ANY (ARRAY(SELECT address FROM heads))
            FOR UPDATE SKIP LOCKED))
        RETURNING group_key, queue
    ), postponed AS (
        -- Somebody is changing these heads, perhaps a producer in a long transaction. Look again later.
        INSERT INTO jobyard.group_wakeup (group_key) SELECT key FROM heads EXCEPT SELECT group_key FROM promoted
    )
    SELECT array_agg(DISTINCT queue) INTO queues FROM promoted;

    PERFORM jobyard.wake_workers(queue) FROM unnest(queues) queue;
END $$;
