-- Folds the tally, and forgets departed workers, spent rates, and old pauses and bookmarks.
CREATE FUNCTION jobyard.roll_up_stats() RETURNS void
LANGUAGE plpgsql SET jit = off AS $$
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtext('jobyard.roll_up_stats'), 0) THEN
        RETURN;
    END IF;

    -- A fold costs by the series that it touches, so a large fleet must not fold more often than a small one.
    IF EXISTS (SELECT FROM jobyard.tally WHERE at < jobyard.clock() - interval '8 seconds') THEN
        PERFORM jobyard.fold_tally();
    END IF;

    -- A key remembers the rate that its jobs carried for one more window: see lent_rate.
    DELETE FROM jobyard.rate_use WHERE counts_until < jobyard.clock() - interval '1 minute'
        AND (carried_rate IS NULL OR jobyard.clock() - counts_until > counts_until - at);
    PERFORM jobyard.forget_pauses();
    DELETE FROM jobyard.stack_request WHERE (worker_id, claim) IN (
        SELECT worker_id, claim FROM jobyard.stack_request WHERE asked_at < clock_timestamp() - interval '1 minute'
        FOR UPDATE SKIP LOCKED);
    DELETE FROM jobyard.worker WHERE id IN (
        SELECT id FROM jobyard.worker
        WHERE state IN ('stopped', 'lost') AND heartbeat_at + lost_after < now() - interval '1 hour'
        FOR UPDATE SKIP LOCKED);
    -- Last, because a claim may wait for these rows.
    DELETE FROM jobyard.key_bookmark WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM jobyard.key_bookmark WHERE moved_at < jobyard.clock() - interval '1 hour' FOR UPDATE SKIP LOCKED));
END $$;
