-- For settle_attempts: writes attempts into their locked jobs, with what they have reported, and counts them.
-- A cancelled job is left waiting, for archive_jobs.
CREATE FUNCTION jobyard.record_endings(of_worker bigint, endings jobyard.ending[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    now constant timestamptz := jobyard.clock();
    worker_name constant text := (SELECT name FROM jobyard.worker WHERE id = of_worker);
BEGIN
    WITH ended AS MATERIALIZED (
        SELECT *, date_part('epoch', started - run_at) AS wait FROM unnest(endings)
    ), reported AS (
        DELETE FROM jobyard.attempt_report WHERE job_id = ANY (ARRAY(SELECT id FROM ended WHERE outcome <> 'unstarted'))
        RETURNING job_id, progress, saved
    ), moved AS (
        UPDATE jobyard.live_job j
        SET state = CASE WHEN e.cancelled THEN 'retryable' ELSE e.next_state END, run_at = e.due, waits_for = e.waits_for,
            worker_id = NULL, claim = NULL, claimed_at = NULL, cancel_requested_at = NULL, lease_until = NULL, lease = NULL,
            reason = CASE WHEN e.next_state = 'discarded' THEN e.reason ELSE j.reason END,
            finished_at = CASE WHEN e.next_state = 'discarded' THEN now END,
            holds_group = j.holds_group AND (j.lock_on_failure OR e.next_state <> 'discarded'),
            fingerprint = coalesce(e.fingerprint, CASE
                WHEN e.next_state = 'discarded' THEN jobyard.fingerprint_of(j.type, j.attempts, e.reason) ELSE j.fingerprint END),
            args = coalesce(e.args, j.args), saved = coalesce(r.saved, j.saved),
            progress = CASE WHEN r.job_id IS NULL THEN j.progress ELSE r.progress END,
            release = CASE WHEN e.outcome = 'unstarted' THEN j.attempts -> -1 ->> 'release' ELSE j.release END,
            attempt = j.attempt - (e.outcome IN ('unstarted', 'snoozed', 'waited', 'interrupted', 'crashed'))::integer,
            -- Crashes count in a row: a handler that got to its end did not kill its worker.
            crashes = CASE WHEN e.outcome = 'crashed' THEN j.crashes + 1
                           WHEN e.outcome IN ('unstarted', 'interrupted') THEN j.crashes ELSE 0 END,
            attempts = CASE WHEN e.outcome = 'unstarted' THEN j.attempts ELSE
                -- The first record and the latest 99 are kept, so that a job's row cannot grow for ever. Waits in a row share one.
                CASE WHEN e.outcome = 'waited' AND j.attempts -> -1 ->> 'outcome' = 'waited' THEN j.attempts - -1
                     WHEN e.earlier_runs >= 100 THEN j.attempts - 1 ELSE coalesce(j.attempts, '[]') END
                || jsonb_strip_nulls(jsonb_build_object(
                    'attempt', j.attempt, 'max_attempts', e.max_attempts, 'outcome', e.outcome,
                    'worker', worker_name, 'started_at', e.started, 'finished_at', e.ended,
                    'release', j.release, 'snooze_reason', e.snooze_reason, 'error', e.error, 'trace_id', e.trace_id)) END
        FROM ended e LEFT JOIN reported r ON r.job_id = e.id
        WHERE j.ctid = e.address
    ), failures AS (
        INSERT INTO jobyard.tally (
            at, queue, type, release, duration_bucket, wait_bucket, produced, first_error, fingerprint,
            error, retried, timed, duration_seconds, wait_seconds, arrived)
        SELECT now, queue, type, release, jobyard.time_bucket(duration), jobyard.time_bucket(wait), produced, attempt = 1,
               fingerprint, max(in_brief COLLATE "C"), count(*) FILTER (WHERE next_state IN ('available', 'retryable')),
               count(*), sum(duration), sum(wait), count(*) - count(earlier_runs)
        FROM ended WHERE outcome IN ('failed', 'timed_out') GROUP BY 2, 3, 4, 5, 6, 7, 8, 9
    )
    INSERT INTO jobyard.tally (
        at, queue, type, release, duration_seconds, wait_seconds, arrived, produced, snoozed, snooze_reason, snoozed_key)
    SELECT now, queue, type, release, coalesce(duration, 0), wait, (earlier_runs IS NULL)::integer, produced,
           outcome = 'snoozed', snooze_reason, CASE WHEN outcome = 'snoozed' THEN limit_key END
    FROM ended WHERE outcome = 'snoozed' OR (outcome = 'waited' AND earlier_runs IS NULL);
END $$;
