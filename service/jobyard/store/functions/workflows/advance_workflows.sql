-- Moves on the workflows of the next `budget` events, starting after the workflow `after`, and returns the last that it
-- looked at, or NULL if there were no more. `moved` says whether it applied any event.
CREATE FUNCTION jobyard.advance_workflows(after uuid, budget integer DEFAULT 2000, OUT reached uuid, OUT moved boolean)
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    events constant uuid[] := ARRAY(
        SELECT workflow_id FROM jobyard.step_event WHERE workflow_id > coalesce(after, '00000000-0000-0000-0000-000000000000')
        ORDER BY workflow_id LIMIT budget);
    locked constant uuid[] := ARRAY(SELECT id FROM jobyard.workflow WHERE id = ANY (events) ORDER BY id FOR UPDATE SKIP LOCKED);
BEGIN
    reached := events[budget];
    moved := locked <> '{}' AND jobyard.apply_events(locked);
    -- A dead letter can outlive its cancelled workflow.
    DELETE FROM jobyard.step_event WHERE workflow_id = ANY (ARRAY(
        SELECT flow FROM (SELECT unnest(events) EXCEPT SELECT unnest(locked)) passed (flow)
        WHERE (SELECT true FROM jobyard.workflow WHERE id = flow) IS NULL));
END $$;
