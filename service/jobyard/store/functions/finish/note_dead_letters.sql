-- Counts jobs that the caller has just made dead letters, and tells their groups and workflows.
-- Those whose senders asked for no dead letter go on into history.
CREATE FUNCTION jobyard.note_dead_letters(ids uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    groups text[];
    steps jobyard.step_change[];
    unwanted uuid[];
BEGIN
    WITH dead AS (
        SELECT id, queue, type, release, group_key, workflow_id, step, options ->> 'discard' = 'true' AS discard
        FROM jobyard.live_job WHERE id = ANY (ids)
    ), counted AS (
        INSERT INTO jobyard.tally (at, queue, type, release, failed)
        SELECT jobyard.clock(), queue, type, release, count(*) FROM dead GROUP BY queue, type, release
    )
    SELECT array_agg(group_key) FILTER (WHERE group_key IS NOT NULL),
           array_agg((workflow_id, step, 'failed', NULL)::jobyard.step_change) FILTER (WHERE workflow_id IS NOT NULL),
           array_agg(id) FILTER (WHERE discard)
    INTO groups, steps, unwanted FROM dead;
    PERFORM jobyard.wake_groups(groups), jobyard.note_steps(steps);
    IF unwanted IS NOT NULL THEN
        PERFORM jobyard.archive_jobs(array_agg(id), 'discarded', reason)
        FROM jobyard.live_job WHERE id = ANY (unwanted) GROUP BY reason;
    END IF;
END $$;
