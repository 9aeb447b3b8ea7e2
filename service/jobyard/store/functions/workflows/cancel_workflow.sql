-- An operator's cancel_workflows for one. Returns the state that it was in, or NULL if there is none.
CREATE FUNCTION jobyard.cancel_workflow(flow uuid) RETURNS text
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off SET lock_timeout = '500ms' AS $$
DECLARE
    was text;
BEGIN
    IF flow = ANY (jobyard.lock_workflows_within(ARRAY[flow])) THEN
        PERFORM jobyard.advance_workflow_fully(flow);
    END IF;
    SELECT state INTO was FROM jobyard.workflow WHERE id = flow;
    PERFORM jobyard.cancel_workflows(ARRAY[flow]) WHERE was IN ('running', 'failed');
    RETURN was;
END $$;
