-- Records attempts that ended without completing their jobs, and moves each job on.
-- Returns each job's new state. A claim that the worker no longer holds changes nothing and gets no row.
--
-- In an outage every job comes this way. So the loop only decides, and runs no statement for a plain failure.
CREATE FUNCTION jobyard.settle_attempts(of_worker bigint, outcomes jobyard.outcome[])
RETURNS TABLE (claim bigint, job_id uuid, queue text, type text, state text)
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
DECLARE
    now constant timestamptz := jobyard.clock();
    e jobyard.ending;
    endings jobyard.ending[];
    first_line text;
    likeness bigint;
    likenesses bigint[];
    fingerprints text[];
BEGIN
    -- In claim order, which is the order in which every other writer locks running jobs.
    FOR e IN
        SELECT o.claim, o.outcome, o.delay, o.reason, o.duration, o.max_attempts, o.error, o.trace_id, o.args,
               o.snooze_reason, o.pause_key_for, o.checkpoints, o.unfit_flag,
               j.*, j.claimed_at + coalesce(o.started, 0) * interval '1 second'
        FROM (SELECT DISTINCT ON (claim) * FROM unnest(outcomes) ORDER BY claim) o, LATERAL (
            SELECT ctid, id, queue, type, release, tenant, limit_key,
                   CASE WHEN limit_key IS NOT NULL THEN (options #>> '{limit,break_after}')::integer END,
                   attempt, jsonb_array_length(attempts), schedule IS NULL, cancel_requested_at IS NOT NULL, run_at, claimed_at
            FROM jobyard.live_job WHERE worker_id = of_worker AND claim = o.claim FOR UPDATE) j
    LOOP
        IF e.unfit_flag IS NOT NULL THEN
            IF jobyard.leave_for_others(e.id, of_worker, e.unfit_flag) THEN
                e.outcome := 'unstarted';
                e.reason := NULL;
            END IF;
            e.address := (SELECT ctid FROM jobyard.live_job WHERE id = e.id);
        END IF;
        IF e.outcome = 'unstarted' THEN
            PERFORM jobyard.refund_rate('queue', e.queue, e.id, e.claimed_at);
            IF e.tenant IS NOT NULL THEN
                PERFORM jobyard.refund_rate('tenant', e.tenant, e.id, e.claimed_at);
            END IF;
            IF e.limit_key IS NOT NULL THEN
                PERFORM jobyard.refund_rate('key', e.limit_key, e.id, e.claimed_at);
            END IF;
        END IF;

        e.ended := coalesce(e.started + e.duration * interval '1 second', now);
        -- A job that keeps coming straight back would spin, and starve all of lower priority. Its first runs may
        -- follow at once, so that a test can drain a job that uses up the default number of attempts.
        IF e.delay < 0.1 AND e.earlier_runs >= 20 THEN
            e.delay := 0.1;
        END IF;
        -- With no delay the job keeps its due time, and so its place in the queue.
        e.due := coalesce(now + e.delay * interval '1 second', e.run_at);
        IF e.outcome = 'waited' AND NOT e.cancelled THEN
            e.waits_for := jobyard.suspend_job(e.id, e.checkpoints);
            e.due := now;
        ELSIF e.outcome <> 'waited' AND e.checkpoints IS NOT NULL THEN
            UPDATE jobyard.checkpoint c SET try_again = true
            WHERE c.job_id = e.id AND c.name = ANY (e.checkpoints) AND c.state IN ('timed_out', 'failed') AND NOT c.acted_on;
        END IF;
        e.next_state := CASE
            WHEN e.cancelled THEN 'cancelled'
            WHEN e.reason IS NOT NULL THEN 'discarded'
            WHEN e.waits_for IS NOT NULL THEN 'pending'
            WHEN e.delay IS NULL OR e.due <= now THEN 'available'
            WHEN e.outcome = 'snoozed' THEN 'scheduled'
            ELSE 'retryable' END;

        IF e.error IS NOT NULL THEN
            -- Errors that differ only in the numbers of their message have one cause, which is worked out once.
            first_line := split_part(e.error ->> 'message', E'\n', 1);
            likeness := hashtextextended(concat_ws(
                E'\n', e.type, e.outcome, e.error ->> 'type',
                translate(coalesce(nullif(btrim(first_line, E' \r'), ''), e.error ->> 'message'), '123456789', '000000000'),
                replace(e.error ->> 'traceback', concat(': ', first_line, E'\n'), '')), 0);
            e.fingerprint := fingerprints[array_position(likenesses, likeness)];
            IF e.fingerprint IS NULL THEN
                e.fingerprint := jobyard.fingerprint_of(
                    e.type, jsonb_build_array(jsonb_build_object('outcome', e.outcome, 'error', e.error)), NULL);
                likenesses := likenesses || likeness;
                fingerprints := fingerprints || e.fingerprint;
            END IF;
        END IF;
        IF e.outcome IN ('failed', 'timed_out') THEN
            e.in_brief := left(concat_ws(': ', e.error ->> 'type', nullif(split_part(e.error ->> 'message', E'\n', 1), '')), 200);
        END IF;
        endings := endings || e;
    END LOOP;

    IF endings IS NOT NULL THEN
        PERFORM jobyard.record_endings(of_worker, endings);
        PERFORM jobyard.pass_on_endings(endings);
        RETURN QUERY SELECT claim, id, queue, type, next_state FROM unnest(endings);
    END IF;
END $$;
