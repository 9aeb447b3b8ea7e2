-- Adds a JSON array of jobyard.new_job in its order, with no regard for uniqueness.
-- `keys` runs in parallel, and has unique keys to store in place of those given. Below, it is the column `unnest`.
CREATE FUNCTION jobyard.insert_jobs(batch json, keys text[] DEFAULT NULL) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    job record;
    woken text;
    groups text[];
    soonest timestamptz;
BEGIN
    -- For a single job, the usual case, this loop is far cheaper to set up than a GROUP BY.
    FOR job IN
        INSERT INTO jobyard.live_job (
            id, created_at, run_at, state, priority, lock_on_failure, unique_key, schedule, workflow_id, step,
            waits_for, {{given}})
        SELECT id, jobyard.clock(), jobyard.due_time(run_at, delay),
               CASE WHEN waits_for IS NOT NULL THEN 'pending'
                    ELSE jobyard.entry_state(jobyard.due_time(run_at, delay), group_key IS NOT NULL) END,
               coalesce(priority, 0), coalesce(lock_on_failure, false), coalesce(unnest, unique_key),
               schedule, workflow_id, step, waits_for, {{given}}
        FROM ROWS FROM (json_populate_recordset(NULL::jobyard.new_job, batch), unnest(keys))
        RETURNING state, queue, group_key, run_at, waits_for
    LOOP
        IF job.state = 'available' THEN
            CONTINUE WHEN job.queue = woken;
            woken := job.queue;
            PERFORM jobyard.wake_workers(job.queue);
        ELSIF job.state = 'scheduled' THEN
            soonest := least(soonest, job.run_at);
        ELSIF job.waits_for IS NULL THEN
            groups := array_append(groups, job.group_key);
        END IF;
    END LOOP;
    IF groups IS NOT NULL THEN
        PERFORM jobyard.wake_groups(groups);
    ELSIF soonest IS NOT NULL THEN
        PERFORM jobyard.wake_for_job('scheduled', NULL, NULL, soonest);
    END IF;
END $$;
