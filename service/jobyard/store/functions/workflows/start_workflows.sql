-- Adds workflows whose jobs have just been inserted, and releases their first steps: those that read no other's results.
-- A unique one has its row already, or else it was a duplicate and is `left_out`.
CREATE FUNCTION jobyard.start_workflows(workflows json, left_out uuid[] DEFAULT '{}') RETURNS void
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    jobs uuid[];
    flows uuid[];
    steps integer[];
BEGIN
    WITH given AS (
        SELECT * FROM json_populate_recordset(NULL::jobyard.new_workflow, workflows) WHERE id <> ALL (left_out)
    ), added AS (
        INSERT INTO jobyard.workflow (id, name, state, created_at, schedule, turn)
        SELECT id, name, 'running', jobyard.clock(), schedule, turn FROM given WHERE on_conflict IS NULL
    ), laid_out AS (
        INSERT INTO jobyard.workflow_step (workflow_id, step, last_step, parent, previous, kind, callback, job_id, type, queue, state)
        SELECT w.id, step, last_step, parent, previous, kind, callback, job_id, type, queue,
               CASE WHEN previous IS NULL AND w.takes_turns IS NOT TRUE THEN 'running' ELSE 'waiting' END
        FROM given w, json_populate_recordset(NULL::jobyard.workflow_step, w.steps)
        RETURNING workflow_id, step, last_step, job_id, state
    )
    -- Beside the first jobs, two things need a look: an empty step, which is over at once, and a run that takes turns.
    SELECT array_agg(job_id) FILTER (WHERE job_id IS NOT NULL),
           array_agg(workflow_id) FILTER (WHERE job_id IS NULL), array_agg(step) FILTER (WHERE job_id IS NULL)
    INTO jobs, flows, steps FROM laid_out WHERE CASE state WHEN 'running' THEN step = last_step ELSE step = 0 END;

    PERFORM jobyard.release_jobs(jobs, 'workflow');
    IF flows IS NOT NULL THEN
        PERFORM jobyard.review_steps(flows, steps);
        PERFORM jobyard.sum_up_workflows(flows);
    END IF;
END $$;
