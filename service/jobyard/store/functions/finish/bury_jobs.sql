-- Makes dead letters of waiting jobs that the caller has locked. With lock_on_failure a job keeps its
-- group's turn, which is all that a locked group is.
CREATE FUNCTION jobyard.bury_jobs(ids uuid[], why text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    groups text[];
    steps jobyard.step_change[];
    unwanted uuid[];
BEGIN
    WITH buried AS (
        UPDATE jobyard.live_job
        SET state = 'discarded', reason = why, finished_at = jobyard.clock(),
            holds_group = holds_group AND lock_on_failure, waits_for = NULL,
            fingerprint = jobyard.fingerprint_of(type, attempts, why)
        WHERE id = ANY (ids)
        RETURNING queue, type, release, group_key, workflow_id, step
    ), counted AS (
        INSERT INTO jobyard.tally (at, queue, type, release, failed)
        SELECT jobyard.clock(), queue, type, release, count(*) FROM buried GROUP BY queue, type, release
    )
    SELECT array_agg(group_key), array_agg((workflow_id, step, 'failed', NULL)::jobyard.step_change)
    INTO groups, steps FROM buried;
    PERFORM jobyard.wake_groups(groups), jobyard.note_steps(steps);
    PERFORM jobyard.abandon_joins(ids) WHERE why = 'expired';

    -- Their senders asked for no dead letter.
    unwanted := ARRAY(SELECT id FROM jobyard.live_job WHERE id = ANY (ids) AND options ->> 'discard' = 'true');
    IF unwanted <> '{}' THEN
        PERFORM jobyard.archive_jobs(unwanted, 'discarded', why);
    END IF;
END $$;
