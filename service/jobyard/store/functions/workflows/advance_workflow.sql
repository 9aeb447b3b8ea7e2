-- Applies a batch of one workflow's events, in order, and returns how many. The caller holds its lock.
CREATE FUNCTION jobyard.advance_workflow(flow uuid) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    event record;
    taken integer := 0;
    to_review integer[] := '{}';
    above integer;
    reviewed integer;
    to_cancel boolean := false;
BEGIN
    FOR event IN
        WITH gone AS (
            DELETE FROM jobyard.step_event
            WHERE workflow_id = flow
              AND id = ANY (ARRAY(SELECT id FROM jobyard.step_event WHERE workflow_id = flow ORDER BY id LIMIT 2000))
            RETURNING *
        )
        SELECT step, state, result FROM gone ORDER BY id
    LOOP
        taken := taken + 1;
        to_cancel := to_cancel OR event.state = 'cancel';
        UPDATE jobyard.workflow_step SET state = event.state, result = event.result
        WHERE workflow_id = flow AND step = event.step AND state IN ('waiting', 'running', 'failed')
        RETURNING parent INTO above;
        IF FOUND AND above IS DISTINCT FROM to_review[cardinality(to_review)] THEN
            to_review := to_review || above;
        END IF;
    END LOOP;

    IF to_cancel THEN
        IF NOT jobyard.try_end_workflow(flow) THEN
            RETURN 0;
        END IF;
        to_review := '{}';
    END IF;
    -- Children have higher numbers than their parents, so this goes from the leaves to the root.
    FOR reviewed IN SELECT DISTINCT step FROM unnest(to_review) step ORDER BY step DESC LOOP
        WHILE reviewed IS NOT NULL AND jobyard.review_step(flow, reviewed) LOOP
            SELECT parent INTO reviewed FROM jobyard.workflow_step WHERE workflow_id = flow AND step = reviewed;
        END LOOP;
    END LOOP;
    PERFORM jobyard.sum_up_workflow(flow);
    RETURN taken;
END $$;

-- Applies all that has become of its steps. A request from wake_workflows may be put off, so it does not wait for those.
CREATE FUNCTION jobyard.advance_workflow_fully(flow uuid) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WHILE EXISTS (SELECT FROM jobyard.step_event WHERE workflow_id = flow AND step >= 0) LOOP
        PERFORM jobyard.advance_workflow(flow);
    END LOOP;
END $$;
