-- Enqueues the workflow of a schedule that the caller has locked. Returns what enqueue_jobs does.
-- Unless runs may overlap, it waits until the earlier ones are at rest.
CREATE FUNCTION jobyard.enqueue_workflow_run(s jobyard.schedule, flow uuid, intended timestamptz)
RETURNS TABLE (id uuid, outcome text)
LANGUAGE plpgsql SET extra_float_digits = 1 AS $$
DECLARE
    w jobyard.new_workflow := json_populate_record(NULL::jobyard.new_workflow, s.workflow -> 'plan');
    steps constant jobyard.workflow_step[] := ARRAY(
        SELECT t FROM json_populate_recordset(NULL::jobyard.workflow_step, w.steps) t);
    templates constant jobyard.new_job[] := ARRAY(
        SELECT j FROM json_populate_recordset(NULL::jobyard.new_job, s.workflow -> 'jobs') j);
    step jobyard.workflow_step;
    job jobyard.new_job;
    made_steps jobyard.workflow_step[] := '{}';
    jobs jobyard.new_job[] := '{}';
    spared_to integer := -1;
BEGIN
    FOREACH step IN ARRAY steps LOOP
        -- A callback that tells of an expiry must not expire with the rest.
        IF step.callback IN ('on_failure', 'on_complete') THEN
            spared_to := greatest(spared_to, step.last_step);
        END IF;
        IF step.kind = 'job' THEN
            job := jobyard.job_of_run(s, templates[cardinality(jobs) + 1], jobyard.new_id(), intended);
            job.workflow_id := flow;
            IF step.step <= spared_to THEN
                job.expires_at := NULL;
            END IF;
            step.job_id := job.id;
            jobs := jobs || job;
        END IF;
        made_steps := made_steps || step;
    END LOOP;
    w.id := flow;
    w.steps := to_json(made_steps);
    w.schedule := s.name;
    w.turn := nextval('jobyard.schedule_revision');
    w.takes_turns := s.overlap <> 'allow';
    RETURN QUERY SELECT e.id, e.outcome FROM jobyard.enqueue_jobs(to_json(jobs), json_build_array(w)) e;
    -- The earlier run may be ending in a transaction that cannot see this one. Or it has just done so, after this one's
    -- first look, which must then be repeated.
    PERFORM jobyard.wake_workflows(ARRAY[coalesce(jobyard.earlier_run(flow), flow)]) WHERE w.takes_turns;
END $$;
