-- Locks the unfinished ones among these workflows and all that their steps have joined, at any depth. Returns them.
CREATE FUNCTION jobyard.lock_workflows_within(flows uuid[]) RETURNS uuid[]
LANGUAGE plpgsql STRICT SET enable_seqscan = off SET jit = off AS $$
DECLARE
    level uuid[] := flows;
BEGIN
    WHILE level <> '{}' LOOP
        level := ARRAY(SELECT id FROM jobyard.workflow WHERE outer_id = ANY (level));
        flows := flows || level;
    END LOOP;
    RETURN ARRAY(SELECT id FROM jobyard.workflow WHERE id = ANY (flows) AND finished_at IS NULL ORDER BY id FOR UPDATE);
END $$;
