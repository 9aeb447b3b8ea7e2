-- A worker's heartbeat. Returns what operators want of it: the claims to cancel, and whether to be quiet.
-- Both are NULL when the worker has been given up. `set_quiet` is the worker's own wish, if it has a new one.
-- It is also told of claims whose handlers it is to find: those that are nearly a minute old, or were asked about.
-- It holds no claim below `first_claim`, which spares the dead index entries that an old snapshot keeps.
-- `peers` are the workers at work that take the same jobs as it does, and hear of them in the same way. It may be one of them.
CREATE FUNCTION jobyard.renew_lease(
    of_worker bigint, new_state text, lease double precision, busy_slots integer, stalled double precision,
    forbidden text[], set_quiet boolean, new_troubles json, hears_hints boolean, first_claim bigint,
    OUT to_cancel bigint[], OUT be_quiet boolean, OUT long_running bigint[], OUT stacks_wanted bigint[],
    OUT peers bigint[])
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    long_ago constant timestamptz := jobyard.clock() - interval '50 seconds';
    me jobyard.worker;
BEGIN
    UPDATE jobyard.worker
    SET heartbeat_at = clock_timestamp(), state = new_state, lost_after = lease * interval '1 second',
        busy = busy_slots, stalled_seconds = stalled, forbidden_flags = forbidden, quiet = coalesce(set_quiet, quiet),
        troubles = new_troubles, listening = hears_hints,
        quieted_at = CASE WHEN set_quiet THEN jobyard.clock() ELSE quieted_at END,
        reconnected_at = CASE WHEN heartbeat_at + lost_after / 2 < clock_timestamp()
                              THEN clock_timestamp() ELSE reconnected_at END
    WHERE id = of_worker AND state NOT IN ('stopped', 'lost')
    RETURNING * INTO me;
    IF FOUND THEN
        be_quiet := me.quiet;
        SELECT coalesce(array_agg(claim) FILTER (WHERE cancel_requested_at IS NOT NULL), '{}'),
               array_agg(claim) FILTER (WHERE claimed_at < long_ago)
        INTO to_cancel, long_running FROM jobyard.live_job WHERE worker_id = of_worker AND claim >= first_claim;
        stacks_wanted := ARRAY(SELECT claim FROM jobyard.stack_request WHERE worker_id = of_worker AND answer IS NULL);
        peers := ARRAY(
            SELECT id FROM jobyard.worker
            WHERE heartbeat_at > me.heartbeat_at - interval '3 seconds' AND state = 'running' AND NOT quiet
              AND stalled_seconds < 1 AND listening = hears_hints AND queues = me.queues AND types = me.types
              AND forbidden_flags IS NOT DISTINCT FROM forbidden
            ORDER BY id);
    END IF;
END $$;
