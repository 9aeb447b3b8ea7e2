-- Adds jobs in the array's order, with no regard for uniqueness.
CREATE OR REPLACE FUNCTION jobyard.insert_jobs(jobs jobyard.new_job[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    kind record;
BEGIN
    FOR kind IN
        WITH added AS (
            INSERT INTO jobyard.live_job (
                id, type, queue, args, priority, created_at, run_at, expires_at, state, meta, options,
                restart_after_crash, group_key, lock_on_failure, unique_key, schedule,
                limit_key, flags, workflow_id, step, held)
            SELECT j.id, j.type, j.queue, j.args, coalesce(j.priority, 0), jobyard.clock(),
                   jobyard.due_time(j.run_at, j.delay), j.expires_at,
                   CASE WHEN j.held THEN 'pending'
                        ELSE jobyard.entry_state(jobyard.due_time(j.run_at, j.delay), j.group_key IS NOT NULL) END,
                   j.meta, j.options, j.restart_after_crash, j.group_key, coalesce(j.lock_on_failure, false),
                   j.unique_key, j.schedule, j.limit_key, j.flags, j.workflow_id, j.step, coalesce(j.held, false)
            FROM unnest(jobs) j
            RETURNING state, queue, group_key, run_at, held
        )
        SELECT state, queue, group_key, min(run_at) AS run_at FROM added WHERE NOT held GROUP BY 1, 2, 3
    LOOP
        PERFORM jobyard.wake_for_job(kind.state, kind.queue, kind.group_key, kind.run_at);
    END LOOP;
END $$;
