-- Moves on some of the workflows that have events, starting after `after`, and returns the last that it
-- looked at, or NULL if there were no more. `moved` says whether it applied any event.
CREATE FUNCTION jobyard.advance_workflows(after uuid, budget integer DEFAULT 2000, OUT reached uuid, OUT moved boolean)
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    taken integer;
BEGIN
    reached := coalesce(after, '00000000-0000-0000-0000-000000000000');
    moved := false;
    WHILE budget > 0 LOOP
        SELECT workflow_id INTO reached FROM jobyard.step_event WHERE workflow_id > reached ORDER BY workflow_id LIMIT 1;
        EXIT WHEN reached IS NULL;
        taken := 0;
        IF jobyard.lock_workflow(reached, false) THEN
            taken := jobyard.advance_workflow(reached);
        ELSIF NOT EXISTS (SELECT FROM jobyard.workflow WHERE id = reached) THEN
            -- A dead letter can outlive its cancelled workflow.
            DELETE FROM jobyard.step_event WHERE workflow_id = reached;
        END IF;
        moved := moved OR taken > 0;
        budget := budget - taken - 10;
    END LOOP;
END $$;
