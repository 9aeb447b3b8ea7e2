-- For workflows in which a dead letter has just been retried, under lock_workflows_of. They are no longer at rest, nor are
-- those that wait for them. A join waits again, unless its handler may have acted on the failure.
CREATE FUNCTION jobyard.resume_workflows(flows uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    w record;
BEGIN
    FOR w IN
        UPDATE jobyard.workflow SET rested_at = NULL
        WHERE id = ANY (jobyard.lock_workflows_around(flows)) AND rested_at IS NOT NULL
        RETURNING id, joined_by, checkpoint, schedule
    LOOP
        UPDATE jobyard.schedule_run SET retried = true WHERE schedule = w.schedule AND job_id = w.id;
        UPDATE jobyard.checkpoint SET state = 'waiting', value = NULL, finished_at = NULL, try_again = false
        WHERE job_id = w.joined_by AND name = w.checkpoint AND workflow_id = w.id AND state = 'failed'
          AND NOT jobyard.failure_handled(w.joined_by, w.checkpoint, w.id);
    END LOOP;
END $$;
