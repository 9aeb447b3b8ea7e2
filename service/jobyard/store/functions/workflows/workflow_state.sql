-- A workflow's state for whoever asks. One that has just been retried is no longer failed, although upkeep
-- has yet to say so.
CREATE FUNCTION jobyard.workflow_state(flow uuid) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN state = 'failed' AND EXISTS (SELECT FROM jobyard.step_event WHERE workflow_id = flow AND step >= 0)
                THEN 'running' ELSE state END
    FROM jobyard.workflow WHERE id = flow
$$;
