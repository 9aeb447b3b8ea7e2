-- A worker's heartbeat. Returns the claims whose jobs an operator wants cancelled, or NULL when the
-- worker has been given up.
CREATE OR REPLACE FUNCTION jobyard.renew_lease(
    claimer bigint, new_state text, lease double precision, busy_slots integer, stalled double precision)
RETURNS bigint[]
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
BEGIN
    UPDATE jobyard.worker
    SET heartbeat_at = clock_timestamp(), state = new_state, lost_after = lease * interval '1 second',
        busy = busy_slots, stalled_seconds = stalled,
        reconnected_at = CASE WHEN heartbeat_at + lost_after / 2 < clock_timestamp()
                              THEN clock_timestamp() ELSE reconnected_at END
    WHERE id = claimer AND state NOT IN ('stopped', 'lost');
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    RETURN ARRAY(SELECT claim FROM jobyard.live_job WHERE worker_id = claimer AND cancel_requested_at IS NOT NULL);
END $$;
