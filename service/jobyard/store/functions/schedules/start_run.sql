-- Makes one job or workflow for a schedule that the caller has locked. `outcome` is 'inserted', what its unique policy
-- did, or 'overlaps'; `id` is the new one or the one that it met. A backfilled run is never an overlap: it
-- waits its turn. `overtaken` lists the id, queue, type and reason of each run that ended to make way.
-- Raises lock_not_available rather than wait for a job that somebody is changing.
CREATE FUNCTION jobyard.start_run(
    s jobyard.schedule, new_id uuid, intended timestamptz, by_hand boolean, backfilled boolean,
    OUT id uuid, OUT outcome text, OUT overtaken text[])
LANGUAGE plpgsql AS $$
DECLARE
    job jobyard.new_job := json_populate_record(NULL::jobyard.new_job, s.job);
    stranded uuid[];
    failing uuid[];
    failures text[];
    earlier uuid[];
BEGIN
    -- Runs that may be unfinished together, but must not run together, take turns in a group.
    IF s.overlap IN ('queue', 'cancel') OR (s.overlap = 'skip' AND s.missed = 'backfill') THEN
        job.group_key := coalesce(job.group_key, 'schedule:' || s.name);
    END IF;
    IF NOT backfilled THEN
        stranded := ARRAY(SELECT * FROM jobyard.stranded_runs(s.name));
    END IF;
    IF stranded <> '{}' THEN
        SELECT array_agg(run.id), array_agg(ARRAY[run.id::text, run.queue, run.type, 'stranded']) INTO stranded, overtaken FROM (
            SELECT j.id, j.queue, j.type FROM jobyard.live_job j
            WHERE j.id = ANY (stranded) AND j.state NOT IN ('active', 'discarded') FOR UPDATE NOWAIT) run;
        PERFORM jobyard.bury_jobs(stranded, 'stranded');
    END IF;
    IF s.overlap IN ('skip', 'cancel') AND NOT backfilled THEN
        earlier := ARRAY(SELECT * FROM jobyard.unfinished_runs(s.name));
    END IF;
    IF earlier <> '{}' THEN
        SELECT array_agg(run.id), array_agg(ARRAY[run.id::text, run.queue, run.type, 'overtaken']) INTO failing, failures FROM (
            SELECT j.id, j.queue, j.type FROM jobyard.live_job j
            WHERE j.id = ANY (ARRAY(SELECT * FROM jobyard.backing_off_runs(s.name))) AND j.state NOT IN ('active', 'discarded')
            FOR UPDATE NOWAIT) run;
        earlier := ARRAY(SELECT run FROM unnest(earlier) run WHERE run <> ALL (coalesce(failing, '{}')));
    END IF;
    -- Backfilled or retried runs in line with a failing one keep no tick out: it joins their group, which gets no longer.
    IF earlier <> '{}' THEN
        job.group_key := coalesce(job.group_key, 'schedule:' || s.name);
    END IF;
    IF earlier <> '{}' AND s.overlap = 'skip' AND (failing IS NULL OR s.workflow IS NOT NULL OR EXISTS (
        SELECT FROM unnest(earlier) run WHERE (SELECT j.group_key = job.group_key FROM jobyard.live_job j WHERE j.id = run) IS NOT TRUE
    )) THEN
        id := earlier[1];
        outcome := 'overlaps';
        RETURN;
    ELSIF earlier <> '{}' AND s.overlap = 'cancel' THEN
        -- An operator asked for a retried run, so the tick waits for it.
        earlier := ARRAY(
            SELECT unnest(earlier) INTERSECT SELECT r.job_id FROM jobyard.schedule_run r WHERE r.schedule = s.name AND NOT r.retried);
        PERFORM jobyard.cancel_workflows(earlier || jobyard.joins_of(earlier));
        PERFORM FROM jobyard.live_job j WHERE j.id = ANY (earlier) FOR UPDATE NOWAIT;
        PERFORM jobyard.cancel_jobs(earlier);
    END IF;
    IF failing IS NOT NULL THEN
        PERFORM jobyard.bury_jobs(failing, 'overtaken');
        PERFORM jobyard.keep_one_dead_letter(run) FROM unnest(failing) run;
        overtaken := overtaken || failures;
    END IF;

    IF s.workflow IS NULL THEN
        SELECT e.id, e.outcome INTO id, outcome
        FROM jobyard.enqueue_jobs(json_build_array(jobyard.job_of_run(s, job, new_id, intended))) e;
    ELSE
        SELECT e.id, e.outcome INTO id, outcome FROM jobyard.enqueue_workflow_run(s, new_id, intended) e;
    END IF;
    IF NOT FOUND THEN
        id := new_id;
        outcome := 'inserted';
    END IF;
    IF outcome NOT IN ('duplicate', 'rejected') THEN
        INSERT INTO jobyard.schedule_run (schedule, job_id, intended_at, fired_at, manual, is_workflow)
        VALUES (s.name, id, intended, jobyard.clock(), by_hand, s.workflow IS NOT NULL);
        PERFORM jobyard.tidy_runs(s.name) WHERE NOT backfilled;
    END IF;
END $$;
