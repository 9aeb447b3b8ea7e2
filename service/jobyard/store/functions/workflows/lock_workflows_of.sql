-- Locks these workflows and those that wait for them, at any depth. Returns them.
CREATE FUNCTION jobyard.lock_workflows_around(flows uuid[]) RETURNS uuid[]
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    level uuid[] := flows;
BEGIN
    WHILE level <> '{}' LOOP
        level := ARRAY(SELECT DISTINCT outer_id FROM jobyard.workflow WHERE id = ANY (level) AND outer_id IS NOT NULL);
        flows := flows || level;
    END LOOP;
    RETURN ARRAY(SELECT id FROM jobyard.workflow WHERE id = ANY (flows) ORDER BY id FOR UPDATE);
END $$;

-- Locks all that bears on a retry of these jobs. Until the transaction ends, none of their workflows is cancelled or
-- releases a callback, and no job starts that could act on their failure. The caller sets a short lock_timeout.
CREATE FUNCTION jobyard.lock_workflows_of(ids uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    flows constant uuid[] := jobyard.lock_workflows_around(ARRAY(
        SELECT DISTINCT workflow_id FROM jobyard.live_job WHERE id = ANY (ids) AND workflow_id IS NOT NULL));
BEGIN
    PERFORM FROM jobyard.live_job
    WHERE id = ANY (ARRAY(SELECT joined_by FROM jobyard.workflow WHERE id = ANY (flows) AND rested_at IS NOT NULL))
    ORDER BY worker_id, claim, id FOR UPDATE;
END $$;
