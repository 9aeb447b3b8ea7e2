-- Gives workflows that the caller has locked their root steps' states, and tells whoever waits for one to come to rest.
-- Only a schedule's run can have a root that is still waiting. It starts here, once its turn has come.
CREATE FUNCTION jobyard.sum_up_workflows(flows uuid[]) RETURNS void
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    awaited uuid[];
    flow uuid;
BEGIN
    WITH roots AS MATERIALIZED (
        SELECT ctid AS address, id, state, joined_by, schedule,
               (SELECT state FROM jobyard.workflow_step WHERE workflow_id = w.id AND step = 0) AS root
        FROM jobyard.workflow w WHERE id = ANY (flows) ORDER BY id
    ), summed AS (
        UPDATE jobyard.workflow w
        SET state = root, finished_at = CASE WHEN root IN ('completed', 'cancelled') THEN jobyard.clock() END
        FROM roots WHERE w.ctid = address AND root NOT IN (roots.state, 'waiting')
    )
    SELECT coalesce(array_agg(id), '{}') INTO awaited FROM roots
    WHERE root <> 'running' AND (joined_by IS NOT NULL OR schedule IS NOT NULL);

    FOREACH flow IN ARRAY awaited LOOP
        IF (SELECT state FROM jobyard.workflow_step WHERE workflow_id = flow AND step = 0) <> 'waiting' THEN
            PERFORM jobyard.note_rest(w) FROM jobyard.workflow w WHERE id = flow;
        ELSIF jobyard.earlier_run(flow) IS NULL THEN
            UPDATE jobyard.workflow_step SET state = 'running' WHERE workflow_id = flow AND step = 0;
            PERFORM jobyard.review_steps(ARRAY[flow], '{0}');
            PERFORM jobyard.sum_up_workflows(ARRAY[flow]);
        END IF;
    END LOOP;
END $$;
