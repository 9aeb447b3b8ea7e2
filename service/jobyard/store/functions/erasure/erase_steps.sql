-- Takes erased jobs' results out of their workflows, which the caller has locked. The arrays run in parallel.
-- A workflow goes with its last job. If a join or a schedule has yet to read its end, only its states stay.
CREATE FUNCTION jobyard.erase_steps(flows uuid[], steps integer[]) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    flow uuid;
BEGIN
    UPDATE jobyard.step_event SET result = NULL
    WHERE workflow_id = ANY (flows) AND result IS NOT NULL AND (workflow_id, step) IN (SELECT * FROM unnest(flows, steps));
    UPDATE jobyard.workflow_step s SET result = NULL FROM unnest(flows, steps) erased (workflow_id, step)
    WHERE s.workflow_id = erased.workflow_id AND s.step = erased.step AND s.result IS NOT NULL;

    FOR flow IN
        SELECT id FROM jobyard.workflow w WHERE id = ANY (flows) AND (
            SELECT true FROM jobyard.workflow_step s, LATERAL (SELECT FROM jobyard.any_job WHERE id = s.job_id LIMIT 1) job
            WHERE s.workflow_id = w.id ORDER BY s.step DESC LIMIT 1) IS NULL
    LOOP
        PERFORM jobyard.advance_workflow_fully(flow);
        DELETE FROM jobyard.unique_key WHERE key = (SELECT unique_key FROM jobyard.workflow WHERE id = flow) AND job_id = flow;
        DELETE FROM jobyard.workflow WHERE id = flow AND schedule IS NULL AND (joined_by IS NULL OR rested_at IS NOT NULL);
        IF FOUND THEN
            DELETE FROM jobyard.workflow_step WHERE workflow_id = flow;
        ELSE
            UPDATE jobyard.workflow SET name = NULL, unique_key = NULL WHERE id = flow;
            UPDATE jobyard.workflow_step SET result = NULL WHERE workflow_id = flow AND result IS NOT NULL;
        END IF;
    END LOOP;
END $$;
