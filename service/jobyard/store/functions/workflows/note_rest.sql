-- For a join or a schedule's run that is no longer running, and that the caller has locked. It is at rest only once nothing
-- that it started can run. So a handler never refunds an order which is still being shipped, and runs never overlap.
--
-- Whatever keeps it from rest brings an event when it ends, and with that another look.
CREATE FUNCTION jobyard.note_rest(w jobyard.workflow) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF w.rested_at IS NULL THEN
        IF EXISTS (SELECT FROM jobyard.step_event WHERE workflow_id = w.id)
           OR EXISTS (SELECT FROM jobyard.workflow WHERE outer_id = w.id AND rested_at IS NULL)
           OR (w.state = 'cancelled' AND EXISTS (
               SELECT FROM jobyard.workflow_step WHERE workflow_id = w.id AND state = 'running')) THEN
            RETURN;
        ELSIF w.joined_by IS NOT NULL THEN
            IF NOT jobyard.settle_join(w) THEN
                PERFORM jobyard.wake_workflows(ARRAY[w.id]);
                RETURN;
            END IF;
            PERFORM jobyard.wake_workflows(ARRAY[w.outer_id]);
        END IF;
        UPDATE jobyard.workflow SET rested_at = jobyard.clock() WHERE id = w.id;
    END IF;
    -- At every look, for a run that was made too late to be seen by the first.
    PERFORM jobyard.wake_workflows(ARRAY(
        SELECT id FROM jobyard.workflow WHERE schedule = w.schedule AND rested_at IS NULL ORDER BY turn LIMIT 1))
    WHERE w.schedule IS NOT NULL;
END $$;
