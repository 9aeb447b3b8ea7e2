-- The jobs that have answered a step's failure, innermost first: failure_callbacks, and with the state 'joined' a job
-- that has handled its join's failure. If that job failed of it instead, whatever answered that failure counts too.
CREATE FUNCTION jobyard.failure_answers(flow uuid, of_step integer)
RETURNS TABLE (job_id uuid, type text, state text)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    w record;
BEGIN
    WHILE flow IS NOT NULL LOOP
        RETURN QUERY SELECT * FROM jobyard.failure_callbacks(flow, of_step);
        SELECT joined_by, checkpoint INTO w FROM jobyard.workflow WHERE id = flow;
        EXIT WHEN w.joined_by IS NULL;
        IF jobyard.failure_handled(w.joined_by, w.checkpoint, flow) THEN
            RETURN QUERY SELECT w.joined_by, (SELECT j.type FROM jobyard.any_job j WHERE j.id = w.joined_by LIMIT 1) COLLATE "default", 'joined';
        END IF;
        SELECT j.workflow_id, j.step INTO flow, of_step FROM jobyard.live_job j WHERE j.id = w.joined_by AND j.state = 'discarded';
    END LOOP;
END $$;
