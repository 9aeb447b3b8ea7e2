-- Drops finished workflows that are past retention, but for any that somebody still waits for. Returns whether there may be more.
CREATE FUNCTION jobyard.prune_workflows(batch integer DEFAULT 500) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    cutoff constant timestamptz := jobyard.clock() - (SELECT retention FROM jobyard.history);
    w record;
    steps bigint;
    budget bigint := batch * 40;
BEGIN
    FOR w IN
        SELECT id, state, schedule, rested_at FROM jobyard.workflow
        WHERE finished_at < cutoff AND (rested_at IS NOT NULL OR (joined_by IS NULL AND schedule IS NULL))
        LIMIT batch FOR UPDATE SKIP LOCKED
    LOOP
        IF w.schedule IS NOT NULL THEN
            UPDATE jobyard.schedule_run SET state = w.state, finished_at = w.rested_at WHERE schedule = w.schedule AND job_id = w.id;
        END IF;
        DELETE FROM jobyard.workflow WHERE id = w.id;
        DELETE FROM jobyard.workflow_step WHERE workflow_id = w.id;
        GET DIAGNOSTICS steps = ROW_COUNT;
        budget := budget - steps - 40;
        EXIT WHEN budget <= 0;
    END LOOP;
    RETURN budget <= 0;
END $$;
