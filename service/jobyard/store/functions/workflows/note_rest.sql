-- For a join that is no longer running, and that the caller has locked. It is settled only once nothing that it
-- started can run, so that its handler never refunds an order which is still being shipped.
--
-- Whatever keeps it from rest brings an event when it ends, and with that another look.
CREATE FUNCTION jobyard.note_rest(w jobyard.workflow) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF w.rested_at IS NOT NULL
       OR EXISTS (SELECT FROM jobyard.workflow WHERE outer_id = w.id AND rested_at IS NULL)
       OR (w.state = 'cancelled' AND EXISTS (
           SELECT FROM jobyard.workflow_step s WHERE workflow_id = w.id
             AND (SELECT j.finished_at IS NULL FROM jobyard.live_job j WHERE j.id = s.job_id)))
       OR EXISTS (SELECT FROM jobyard.step_event WHERE workflow_id = w.id) THEN
        RETURN;
    ELSIF NOT jobyard.settle_join(w) THEN
        PERFORM jobyard.wake_workflows(ARRAY[w.id]);
        RETURN;
    END IF;
    UPDATE jobyard.workflow SET rested_at = jobyard.clock() WHERE id = w.id;
    PERFORM jobyard.wake_workflows(ARRAY[w.outer_id]);
END $$;
