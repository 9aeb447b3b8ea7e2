-- Records attempts that ended without completing their jobs, and moves each job on.
-- Returns each job's new state. A claim that the worker no longer holds changes nothing and gets no row.
CREATE FUNCTION jobyard.settle_attempts(of_worker bigint, outcomes jobyard.outcome[])
RETURNS TABLE (claim bigint, job_id uuid, queue text, type text, state text)
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    now constant timestamptz := jobyard.clock();
    worker_name constant text := (SELECT name FROM jobyard.worker WHERE id = of_worker);
    o jobyard.outcome;
    job record;
    started timestamptz;
    ended timestamptz;
    due timestamptz;
    next_state text;
    its_cause text;
    in_brief text;
    for_keys jobyard.key_result[];
    awaits text;
BEGIN
    -- In claim order, which is the order in which every other writer locks running jobs.
    FOR o IN SELECT * FROM unnest(outcomes) ORDER BY 1 LOOP
        SELECT j.id, j.queue, j.type, j.attempt, j.run_at, j.claimed_at, j.cancel_requested_at, j.limit_key, j.release, j.schedule,
               CASE WHEN j.limit_key IS NOT NULL THEN (j.options #>> '{limit,break_after}')::integer END AS break_after,
               jsonb_array_length(j.attempts) AS earlier_runs, j.tenant INTO job
        FROM jobyard.live_job j WHERE j.worker_id = of_worker AND j.claim = o.claim FOR UPDATE;
        CONTINUE WHEN NOT FOUND;
        IF o.unfit_flag IS NOT NULL THEN
            IF jobyard.leave_for_others(job.id, of_worker, o.unfit_flag) THEN
                o.outcome := 'unstarted';
                o.reason := NULL;
            END IF;
        END IF;
        IF o.outcome <> 'unstarted' THEN
            PERFORM jobyard.keep_report(job.id);
        ELSE
            PERFORM jobyard.refund_rate('queue', job.queue, job.id, job.claimed_at);
            IF job.tenant IS NOT NULL THEN
                PERFORM jobyard.refund_rate('tenant', job.tenant, job.id, job.claimed_at);
            END IF;
            IF job.limit_key IS NOT NULL THEN
                PERFORM jobyard.refund_rate('key', job.limit_key, job.id, job.claimed_at);
            END IF;
        END IF;

        started := job.claimed_at + coalesce(o.started, 0) * interval '1 second';
        ended := coalesce(started + o.duration * interval '1 second', now);
        -- A job that keeps coming straight back would spin, and starve all of lower priority. Its first runs may
        -- follow at once, so that a test can drain a job that uses up the default number of attempts.
        IF o.delay < 0.1 AND job.earlier_runs >= 20 THEN
            o.delay := 0.1;
        END IF;
        -- With no delay the job keeps its due time, and so its place in the queue.
        due := coalesce(now + o.delay * interval '1 second', job.run_at);
        awaits := NULL;
        IF o.outcome = 'waited' AND job.cancel_requested_at IS NULL THEN
            awaits := jobyard.suspend_job(job.id, o.checkpoints);
            due := now;
        ELSIF o.outcome <> 'waited' AND o.checkpoints IS NOT NULL THEN
            UPDATE jobyard.checkpoint c SET try_again = true
            WHERE c.job_id = job.id AND c.name = ANY (o.checkpoints) AND c.state IN ('timed_out', 'failed') AND NOT c.acted_on;
        END IF;
        next_state := CASE
            WHEN job.cancel_requested_at IS NOT NULL THEN 'cancelled'
            WHEN o.reason IS NOT NULL THEN 'discarded'
            WHEN awaits IS NOT NULL THEN 'pending'
            WHEN o.delay IS NULL OR due <= now THEN 'available'
            WHEN o.outcome = 'snoozed' THEN 'scheduled'
            ELSE 'retryable' END;
        its_cause := CASE WHEN o.error IS NOT NULL THEN jobyard.fingerprint_of(
            job.type, jsonb_build_array(jsonb_build_object('outcome', o.outcome, 'error', o.error)), NULL) END;

        UPDATE jobyard.live_job j
        SET state = CASE WHEN next_state IN ('cancelled', 'discarded') THEN 'retryable' ELSE next_state END,
            worker_id = NULL, claim = NULL, claimed_at = NULL, cancel_requested_at = NULL, run_at = due, waits_for = awaits,
            lease_until = NULL, lease = NULL, args = coalesce(o.args, j.args), fingerprint = coalesce(its_cause, j.fingerprint),
            release = CASE WHEN o.outcome = 'unstarted' THEN j.attempts -> -1 ->> 'release' ELSE j.release END,
            attempt = j.attempt - (o.outcome IN ('unstarted', 'snoozed', 'waited', 'interrupted', 'crashed'))::integer,
            -- Crashes count in a row: a handler that got to its end did not kill its worker.
            crashes = CASE WHEN o.outcome = 'crashed' THEN j.crashes + 1
                           WHEN o.outcome IN ('unstarted', 'interrupted') THEN j.crashes ELSE 0 END,
            attempts = CASE WHEN o.outcome = 'unstarted' THEN j.attempts ELSE
                -- The first record and the latest 99 are kept, so that a job's row cannot grow for ever. Waits in a row share one.
                CASE WHEN o.outcome = 'waited' AND j.attempts -> -1 ->> 'outcome' = 'waited' THEN j.attempts - -1
                     WHEN jsonb_array_length(j.attempts) >= 100 THEN j.attempts - 1 ELSE coalesce(j.attempts, '[]') END
                || jsonb_strip_nulls(jsonb_build_object(
                    'attempt', j.attempt, 'max_attempts', o.max_attempts, 'outcome', o.outcome,
                    'worker', worker_name, 'started_at', started, 'finished_at', ended,
                    'release', j.release, 'snooze_reason', o.snooze_reason, 'error', o.error, 'trace_id', o.trace_id)) END
        WHERE j.id = job.id;

        IF o.outcome IN ('failed', 'timed_out') THEN
            in_brief := left(concat_ws(': ', o.error ->> 'type', nullif(split_part(o.error ->> 'message', E'\n', 1), '')), 200);
            -- These two say that the fault is the job's own, and nothing of what its key stands for.
            IF job.limit_key IS NOT NULL AND coalesce(o.reason, '') NOT IN ('discarded', 'bad_arguments') THEN
                for_keys := for_keys || (
                    job.limit_key, job.id, job.claimed_at, ended, job.break_after, in_brief, NULL, NULL, NULL)::jobyard.key_result;
            END IF;
            INSERT INTO jobyard.tally (
                at, queue, type, retried, timed, duration_seconds, wait_seconds, duration_bucket, wait_bucket,
                release, arrived, produced, first_error, fingerprint, error)
            SELECT now, job.queue, job.type, (next_state IN ('available', 'retryable'))::integer, 1,
                   o.duration, wait, jobyard.time_bucket(o.duration), jobyard.time_bucket(wait),
                   job.release, (job.earlier_runs IS NULL)::integer, job.schedule IS NULL, job.attempt = 1, its_cause, in_brief
            FROM date_part('epoch', started - job.run_at) wait;
        ELSIF o.outcome = 'snoozed' THEN
            IF o.pause_key_for IS NOT NULL AND job.limit_key IS NOT NULL THEN
                for_keys := for_keys || (
                    job.limit_key, job.id, NULL, NULL, NULL, NULL, o.pause_key_for, job.type, o.snooze_reason)::jobyard.key_result;
            END IF;
            INSERT INTO jobyard.tally (
                at, queue, type, duration_seconds, wait_seconds, release, arrived, produced, snoozed, snooze_reason, snoozed_key)
            VALUES (now, job.queue, job.type, coalesce(o.duration, 0), date_part('epoch', started - job.run_at), job.release,
                    (job.earlier_runs IS NULL)::integer, job.schedule IS NULL, true, o.snooze_reason, job.limit_key);
        ELSIF o.outcome = 'waited' AND job.earlier_runs IS NULL THEN
            INSERT INTO jobyard.tally (at, queue, type, duration_seconds, wait_seconds, release, arrived, produced)
            VALUES (now, job.queue, job.type, coalesce(o.duration, 0), date_part('epoch', started - job.run_at), job.release,
                    1, job.schedule IS NULL);
        END IF;

        IF next_state = 'cancelled' THEN
            PERFORM jobyard.archive_jobs(ARRAY[job.id], 'cancelled', NULL);
        ELSIF next_state = 'discarded' THEN
            PERFORM jobyard.bury_jobs(ARRAY[job.id], o.reason);
        ELSIF awaits IS NULL THEN
            PERFORM jobyard.wake_for_job(next_state, job.queue, NULL, due);
        END IF;

        IF job.limit_key IS NOT NULL THEN
            IF o.outcome = 'waited' AND jobyard.kept_work_since(job.id, job.claimed_at) THEN
                PERFORM jobyard.note_successes(ARRAY[
                    (job.limit_key, job.id, job.claimed_at, ended, job.break_after, NULL, NULL, NULL, NULL)::jobyard.key_result]);
            ELSE
                PERFORM jobyard.wake_limits(ARRAY[job.limit_key]);
            END IF;
        END IF;
        IF job.tenant IS NOT NULL THEN
            PERFORM jobyard.wake_for_tenants(ARRAY[job.tenant]);
        END IF;
        PERFORM jobyard.wake_workers(job.queue) FROM jobyard.job_limit
        WHERE scope = 'queue' AND name = job.queue AND concurrency IS NOT NULL;

        claim := o.claim;
        job_id := job.id;
        queue := job.queue;
        type := job.type;
        state := next_state;
        RETURN NEXT;
    END LOOP;
    IF for_keys IS NOT NULL THEN
        PERFORM jobyard.apply_key_results(for_keys);
    END IF;
END $$;
