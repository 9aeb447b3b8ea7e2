-- Locks and returns the first `most` jobs in a key's line for the workers that have none of its jobs to take.
--
-- It needs no reason why the others leave theirs: a paused or limited queue, or workers that are busy, quiet or gone.
-- `released` are some that are there to take. Looking at those first usually spares a scan through dead index entries.
CREATE FUNCTION jobyard.next_for_other_workers(of_key text, most integer, released uuid[]) RETURNS tid[]
LANGUAGE plpgsql AS $$
DECLARE
    addresses constant tid[] := ARRAY(
        SELECT address FROM (
            SELECT DISTINCT waiting.*
            FROM (SELECT DISTINCT served, types, forbidden_flags FROM jobyard.worker, jsonb_object_keys(queues) served
                  WHERE state = 'running' AND NOT quiet) w
            LEFT JOIN LATERAL (
                SELECT true AS has_one FROM unnest(released) one, LATERAL (
                    SELECT FROM jobyard.live_job j
                    WHERE id = one AND (queue = w.served) IS TRUE AND jobyard.can_take(j, w.types, w.forbidden_flags) LIMIT 1) its
                UNION ALL
                SELECT true FROM jobyard.live_job j
                WHERE limit_key = of_key AND coalesce(waits_for, state) = 'available' AND queue = w.served
                  AND jobyard.can_take(j, w.types, w.forbidden_flags)
                LIMIT 1) offer ON true,
            LATERAL (
                SELECT ctid AS address, priority, run_at, seq FROM jobyard.live_job j
                WHERE offer.has_one IS NULL AND limit_key = of_key AND coalesce(waits_for, state) = 'limit'
                  AND queue = w.served AND jobyard.can_take(j, w.types, w.forbidden_flags)
                ORDER BY -priority, run_at, seq LIMIT most) waiting
        ) each_job
        ORDER BY -priority, run_at, seq LIMIT most);
BEGIN
    RETURN ARRAY(
        SELECT ctid FROM jobyard.live_job WHERE ctid = ANY (addresses) AND coalesce(waits_for, state) = 'limit'
        FOR UPDATE SKIP LOCKED);
END $$;
