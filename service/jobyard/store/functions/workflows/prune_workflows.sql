-- Drops finished workflows that are past retention, but for any that somebody still waits for. Returns whether there may be more.
CREATE FUNCTION jobyard.prune_workflows(batch integer DEFAULT 500) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    cutoff constant timestamptz := jobyard.clock() - (SELECT retention FROM jobyard.history);
    flow uuid;
    steps bigint;
    budget bigint := batch * 40;
BEGIN
    FOR flow IN
        SELECT id FROM jobyard.workflow WHERE finished_at < cutoff AND (joined_by IS NULL OR rested_at IS NOT NULL)
        LIMIT batch FOR UPDATE SKIP LOCKED
    LOOP
        DELETE FROM jobyard.workflow WHERE id = flow;
        DELETE FROM jobyard.workflow_step WHERE workflow_id = flow;
        GET DIAGNOSTICS steps = ROW_COUNT;
        budget := budget - steps - 40;
        EXIT WHEN budget <= 0;
    END LOOP;
    RETURN budget <= 0;
END $$;
