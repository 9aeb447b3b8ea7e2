-- Applies a batch of events to each of these workflows, which the caller has locked. Returns whether any moved on.
CREATE FUNCTION jobyard.apply_events(flows uuid[]) RETURNS boolean
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    heard uuid[];
    to_cancel uuid[];
    of_flows uuid[];
    parents integer[];
    flow uuid;
BEGIN
    WITH taken AS (
        DELETE FROM jobyard.step_event WHERE ctid = ANY (ARRAY(
            SELECT e.ctid FROM unnest(flows) f (id), LATERAL (
                SELECT ctid FROM jobyard.step_event WHERE workflow_id = f.id ORDER BY id LIMIT 2000) e))
        RETURNING id, workflow_id, step, state, result
    ), latest AS MATERIALIZED (
        -- Of a step's events, the first that is final counts, or else the last.
        SELECT DISTINCT ON (workflow_id, step) workflow_id, step, state, result FROM taken WHERE step >= 0
        ORDER BY workflow_id, step, CASE WHEN state IN ('completed', 'cancelled') THEN id END, id DESC
    ), applied AS (
        UPDATE jobyard.workflow_step s SET state = e.state, result = e.result FROM latest e
        WHERE s.ctid = (SELECT ctid FROM jobyard.workflow_step WHERE workflow_id = e.workflow_id AND step = e.step OFFSET 0)
          AND s.state IN ('waiting', 'running', 'failed')
        RETURNING s.workflow_id, s.parent
    )
    SELECT * INTO heard, to_cancel, of_flows, parents
    FROM (SELECT array_agg(DISTINCT workflow_id), array_agg(DISTINCT workflow_id) FILTER (WHERE state = 'cancel') FROM taken) t,
         (SELECT array_agg(workflow_id), array_agg(parent) FROM applied
          WHERE workflow_id NOT IN (SELECT workflow_id FROM taken WHERE state = 'cancel')) a;

    FOREACH flow IN ARRAY coalesce(to_cancel, '{}') LOOP
        IF NOT jobyard.try_end_workflow(flow) THEN
            heard := array_remove(heard, flow);
            flows := array_remove(flows, flow);
        END IF;
    END LOOP;
    PERFORM jobyard.review_steps(of_flows, parents);
    PERFORM jobyard.sum_up_workflows(flows);
    RETURN coalesce(heard <> '{}', false);
END $$;

-- Applies all that has become of one workflow's steps. A request from wake_workflows may be put off, so it does not wait for those.
CREATE FUNCTION jobyard.advance_workflow_fully(flow uuid) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WHILE EXISTS (SELECT FROM jobyard.step_event WHERE workflow_id = flow AND step >= 0) LOOP
        PERFORM jobyard.apply_events(ARRAY[flow]);
    END LOOP;
END $$;
