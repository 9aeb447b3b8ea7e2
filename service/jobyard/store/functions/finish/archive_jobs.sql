-- Moves waiting jobs that the caller has locked into history, as cancelled or discarded.
CREATE FUNCTION jobyard.archive_jobs(ids uuid[], final_state text, why text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    filling smallint;
    own jsonb;
    groups text[];
    steps jobyard.step_change[];
BEGIN
    SELECT current_slot, by_type INTO filling, own FROM jobyard.history;
    WITH gone AS (
        DELETE FROM jobyard.live_job WHERE id = ANY (ids) RETURNING *
    ), kept AS (
        INSERT INTO jobyard.finished_job (state, reason, finished_at, slot, {{carried}})
        SELECT final_state, why, jobyard.clock(), jobyard.slot_of(type, filling, own), {{carried}} FROM gone
    ), counted AS (
        INSERT INTO jobyard.tally (at, queue, type, cancelled)
        SELECT jobyard.clock(), queue, type, count(*) FROM gone WHERE finished_at IS NULL GROUP BY queue, type
    )
    SELECT array_agg(group_key), array_agg((workflow_id, step, 'cancelled', NULL)::jobyard.step_change)
    INTO groups, steps FROM gone;
    PERFORM jobyard.wake_groups(groups), jobyard.note_steps(steps), jobyard.abandon_joins(ids);
END $$;
