-- Gives a workflow that the caller has locked its root step's state, and tells whoever waits for it to come to rest.
-- Only a schedule's run can have a root that is still waiting. It starts here, once its turn has come.
CREATE FUNCTION jobyard.sum_up_workflow(flow uuid) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    root text := (SELECT state FROM jobyard.workflow_step WHERE workflow_id = flow AND step = 0);
BEGIN
    IF root = 'waiting' THEN
        IF jobyard.earlier_run(flow) IS NOT NULL THEN
            RETURN;
        END IF;
        PERFORM jobyard.release_steps(flow, '{0}');
        root := (SELECT state FROM jobyard.workflow_step WHERE workflow_id = flow AND step = 0);
    END IF;
    UPDATE jobyard.workflow
    SET state = root, finished_at = CASE WHEN root IN ('completed', 'cancelled') THEN jobyard.clock() END
    WHERE id = flow AND state <> root;
    IF root <> 'running' THEN
        PERFORM jobyard.note_rest(w) FROM jobyard.workflow w WHERE id = flow AND (joined_by IS NOT NULL OR schedule IS NOT NULL);
    END IF;
END $$;
