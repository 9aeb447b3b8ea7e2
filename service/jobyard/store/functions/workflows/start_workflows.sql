-- Writes a workflow's rows. Nothing of it is released yet.
CREATE FUNCTION jobyard.add_workflow(w jobyard.new_workflow) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO jobyard.workflow (id, name, state, created_at, schedule, turn, unique_key)
    VALUES (w.id, w.name, 'running', jobyard.clock(), w.schedule, w.turn, jobyard.workflow_key(w.unique_key));
    INSERT INTO jobyard.workflow_step (workflow_id, step, last_step, parent, previous, kind, callback, job_id, type, queue)
    SELECT w.id, step, last_step, parent, previous, kind, callback, job_id, type, queue
    FROM json_populate_recordset(NULL::jobyard.workflow_step, w.steps);
END $$;

-- Adds workflows whose jobs have just been inserted, and releases their first steps.
-- A unique one has been added already, or else it was a duplicate and has no steps to release.
CREATE FUNCTION jobyard.start_workflows(workflows json) RETURNS void
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    w jobyard.new_workflow;
BEGIN
    FOR w IN SELECT * FROM json_populate_recordset(NULL::jobyard.new_workflow, workflows) LOOP
        IF w.on_conflict IS NULL THEN
            PERFORM jobyard.add_workflow(w);
        END IF;
        IF w.takes_turns IS NOT TRUE THEN
            PERFORM jobyard.release_steps(w.id, '{0}');
        END IF;
        PERFORM jobyard.sum_up_workflow(w.id);
    END LOOP;
END $$;
