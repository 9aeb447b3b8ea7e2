-- Goes on with the sweep of a slot that prune_history could not finish. Returns whether it had any to do.
CREATE FUNCTION jobyard.prune_checkpoints(batch integer DEFAULT 5000) RETURNS boolean
LANGUAGE plpgsql SET jit = off SET lock_timeout = '500ms' AS $$
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtext('jobyard.prune_history'), 0) THEN
        RETURN false;
    END IF;
    PERFORM jobyard.sweep_slot(slot, batch) FROM (
        SELECT slot FROM jobyard.history_slot, jobyard.history
        WHERE swept_to < 'ffffffff-ffff-ffff-ffff-ffffffffffff' AND newest_at < jobyard.clock() - retention AND moved_to IS NULL
        LIMIT 1) begun;
    RETURN FOUND;
EXCEPTION WHEN lock_not_available THEN
    RETURN false;
END $$;
