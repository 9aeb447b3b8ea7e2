-- Makes jobs due now. A dead letter, or a cancelled or expired job, starts again from attempt 0; a job
-- that is backing off or scheduled just stops waiting. Returns the jobs affected. A completed job is
-- never among them, so a second click cannot repeat its work. Nor is a cancelled step of a
-- workflow, which has already gone on as if the step would never run. Nor is a job that has finished,
-- or ended an attempt, since it was `seen`: whoever asks did not know of that.
-- Nor is a dead letter with a retry_obstacle, unless that is a callback and the caller retries `despite_callback`.
-- A schedule's run takes turns with its others, unless they may overlap.
CREATE FUNCTION jobyard.retry_jobs(ids uuid[], seen timestamptz DEFAULT NULL, despite_callback boolean DEFAULT false)
RETURNS uuid[]
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET lock_timeout = '500ms' AS $$
DECLARE
    now constant timestamptz := jobyard.clock();
    known_to constant timestamptz := coalesce(seen, 'infinity');
    chosen uuid[];
    ended_runs uuid[];
    resumed uuid[];
    job record;
    retried uuid[] := '{}';
BEGIN
    PERFORM jobyard.lock_workflows_of(ids);
    WITH revived AS (
        DELETE FROM jobyard.finished_job
        WHERE id = ANY (ids) AND state <> 'completed' AND workflow_id IS NULL AND finished_at <= known_to
        RETURNING *
    )
    INSERT INTO jobyard.live_job (state, finished_at, {{carried}})
    SELECT 'discarded', finished_at, {{carried}} FROM revived;

    SELECT array_agg(id), array_agg(id) FILTER (WHERE state = 'discarded' AND schedule IS NOT NULL AND workflow_id IS NULL),
           array_agg(DISTINCT workflow_id) FILTER (WHERE state = 'discarded' AND workflow_id IS NOT NULL)
    INTO chosen, ended_runs, resumed
    FROM (
        SELECT id, state, schedule, workflow_id, step, jobyard.changed_at(finished_at, attempts, created_at) AS changed_at
        FROM jobyard.live_job WHERE id = ANY (ids) ORDER BY worker_id, claim, id FOR UPDATE
    ) locked WHERE state IN ('discarded', 'retryable', 'scheduled') AND changed_at <= known_to
        AND CASE jobyard.retry_obstacle(workflow_id, step)
            WHEN 'workflow_cancelled' THEN false
            WHEN 'callback_ran' THEN despite_callback OR state <> 'discarded' ELSE true END;

    FOR job IN
        UPDATE jobyard.live_job
        SET state = jobyard.entry_state(now, group_key IS NOT NULL AND NOT holds_group), run_at = now,
            attempt = CASE WHEN state = 'discarded' THEN 0 ELSE attempt END,
            crashes = CASE WHEN state = 'discarded' THEN 0 ELSE crashes END,
            -- The operator wants it run, so an expiry that has passed no longer applies.
            expires_at = CASE WHEN expires_at > now THEN expires_at END,
            finished_at = NULL, reason = NULL, fingerprint = NULL, flags = jobyard.without_unfit_flags(flags)
        WHERE id = ANY (chosen)
        RETURNING id, state, queue, group_key, workflow_id, step
    LOOP
        retried := retried || job.id;
        PERFORM jobyard.wake_for_job(job.state, job.queue, job.group_key, now);
        IF job.workflow_id IS NOT NULL THEN
            PERFORM jobyard.note_steps(ARRAY[(job.workflow_id, job.step, 'running', NULL)::jobyard.step_change]);
        END IF;
    END LOOP;
    IF resumed IS NOT NULL THEN
        PERFORM jobyard.resume_workflows(resumed);
    END IF;
    IF ended_runs IS NOT NULL THEN
        PERFORM jobyard.readmit_runs(schedule, runs) FROM (
            SELECT schedule, array_agg(id) AS runs FROM jobyard.live_job WHERE id = ANY (ended_runs) GROUP BY 1 ORDER BY 1
        ) schedules;
    END IF;
    RETURN retried;
END $$;
