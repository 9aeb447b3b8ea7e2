-- Moves the tally into the rollups, the flow and the causes, and forgets what no chart shows any more. It holds
-- the lock of roll_up_stats, so the rows that the one statement reads are the rows that it deletes.
CREATE FUNCTION jobyard.fold_tally() RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    now constant timestamptz := jobyard.clock();
    origin constant timestamptz := '2000-01-01Z';
    failing constant text[] := ARRAY(SELECT DISTINCT type FROM jobyard.tally WHERE fingerprint IS NOT NULL);
    of_type text;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('jobyard.roll_up_stats'), 0);
    WITH gone AS (
        DELETE FROM jobyard.tally
    ), flowed AS (
        INSERT INTO jobyard.flow AS f
        SELECT at, queue, sum(arrived), sum(ended) FROM jobyard.tally_flow
        WHERE at > now - interval '10 minutes' GROUP BY 1, 2
        ON CONFLICT (at, queue) DO UPDATE SET arrived = f.arrived + excluded.arrived, ended = f.ended + excluded.ended
    ), totalled AS (
        INSERT INTO jobyard.queue_total AS t
        SELECT queue, sum(cancelled) FROM jobyard.tally WHERE cancelled > 0 GROUP BY queue
        ON CONFLICT (queue) DO UPDATE SET cancelled = t.cancelled + excluded.cancelled
    ), caused AS (
        INSERT INTO jobyard.cause AS c
        SELECT type, fingerprint, (array_agg(error ORDER BY at DESC))[1], min(at), (array_agg(release ORDER BY at))[1], max(at)
        FROM jobyard.tally WHERE fingerprint IS NOT NULL GROUP BY 1, 2
        ON CONFLICT (type, fingerprint) DO UPDATE SET error = excluded.error, last_at = excluded.last_at
    ), type_minutes AS (
        SELECT date_bin('1 minute', at, origin) AS minute, type, release, queue, sum(completed) AS completed,
               sum(errors) AS errors, sum(first_errors) AS first_errors, sum(failed) AS failed, sum(snoozed) AS snoozed,
               sum(arrived) AS arrived, bit_or(minutes) AS minutes, sum(seconds) AS seconds, sum(logs) AS logs,
               sum(log_squares) AS log_squares, min(first_at) AS first_at, max(last_at) AS last_at,
               jobyard.sum_commonest(causes) AS causes, jobyard.sum_commonest(snooze_reasons) AS snooze_reasons,
               jobyard.sum_commonest(snoozed_keys) AS snoozed_keys
        FROM jobyard.type_tally GROUP BY 1, 2, 3, 4
    ), type_durations AS (
        -- Adding up the view's histograms would take a call for each row.
        SELECT minute, type, release, queue, jsonb_object_agg(duration_bucket, timed) AS durations FROM (
            SELECT date_bin('1 minute', at, origin) AS minute, type, coalesce(release, '') AS release, queue,
                   duration_bucket, sum(timed) AS timed
            FROM jobyard.tally WHERE duration_bucket IS NOT NULL GROUP BY 1, 2, 3, 4, 5
        ) counted GROUP BY 1, 2, 3, 4
    ), by_type AS (
        INSERT INTO jobyard.type_rollup AS r
        SELECT step, date_bin(step, minute, origin), type, release, queue, sum(completed), sum(errors), sum(first_errors),
               sum(failed), sum(snoozed), sum(arrived), bit_or(minutes), sum(seconds), sum(logs), sum(log_squares),
               min(first_at), max(last_at), coalesce(jobyard.sum_histograms(durations), '{}'),
               jobyard.sum_commonest(causes), jobyard.sum_commonest(snooze_reasons), jobyard.sum_commonest(snoozed_keys)
        -- A full join is never a nested loop, however few rows the planner expects.
        FROM type_minutes FULL JOIN type_durations USING (minute, type, release, queue),
             unnest('{1 minute, 1 hour, 24 hours}'::interval[]) step
        GROUP BY 1, 2, 3, 4, 5
        ON CONFLICT (step, at, type, release, queue) DO UPDATE SET
            completed = r.completed + excluded.completed, errors = r.errors + excluded.errors,
            first_errors = r.first_errors + excluded.first_errors, failed = r.failed + excluded.failed,
            snoozed = r.snoozed + excluded.snoozed, arrived = r.arrived + excluded.arrived,
            minutes = r.minutes | excluded.minutes, seconds = r.seconds + excluded.seconds, logs = r.logs + excluded.logs,
            log_squares = r.log_squares + excluded.log_squares,
            first_at = least(r.first_at, excluded.first_at), last_at = greatest(r.last_at, excluded.last_at),
            durations = jobyard.add_histograms(r.durations, excluded.durations),
            causes = jobyard.add_commonest(r.causes, excluded.causes),
            snooze_reasons = jobyard.add_commonest(r.snooze_reasons, excluded.snooze_reasons),
            snoozed_keys = jobyard.add_commonest(r.snoozed_keys, excluded.snoozed_keys)
    ), minutes AS (
        -- Each outcome is here twice: under its duration and under its wait.
        SELECT date_bin('1 minute', at, origin) AS minute, queue, type, GROUPING(duration_bucket) = 0 AS by_duration,
               coalesce(duration_bucket, wait_bucket) AS bucket, sum(completed)::bigint AS completed,
               sum(retried)::bigint AS retried, sum(failed)::bigint AS failed, sum(cancelled)::bigint AS cancelled,
               sum(timed)::bigint AS timed
        FROM jobyard.tally GROUP BY 1, 2, 3, GROUPING SETS (duration_bucket, wait_bucket)
    ), buckets AS (
        SELECT minute, series.queue, series.type, by_duration, bucket, sum(completed) AS completed,
               sum(retried) AS retried, sum(failed) AS failed, sum(cancelled) AS cancelled, sum(timed) AS timed
        FROM minutes m, LATERAL (VALUES (m.queue, m.type), (m.queue, ''), ('', m.type), ('', '')) series (queue, type)
        GROUP BY 1, 2, 3, 4, 5
    ), points AS (
        SELECT minute, queue, type, sum(completed) FILTER (WHERE by_duration) AS completed,
               sum(retried) FILTER (WHERE by_duration) AS retried, sum(failed) FILTER (WHERE by_duration) AS failed,
               sum(cancelled) FILTER (WHERE by_duration) AS cancelled,
               jsonb_object_agg(bucket, timed) FILTER (WHERE by_duration AND bucket IS NOT NULL) AS durations,
               jsonb_object_agg(bucket, timed) FILTER (WHERE NOT by_duration AND bucket IS NOT NULL) AS waits
        FROM buckets GROUP BY 1, 2, 3
    )
    INSERT INTO jobyard.rollup AS r
    SELECT step, date_bin(step, minute, origin), queue, type, sum(completed), sum(retried), sum(failed), sum(cancelled),
           coalesce(jobyard.sum_histograms(durations), '{}'), coalesce(jobyard.sum_histograms(waits), '{}')
    FROM points, unnest('{1 minute, 20 minutes, 2 hours}'::interval[]) step GROUP BY 1, 2, 3, 4
    ON CONFLICT (step, at, queue, type) DO UPDATE SET
        completed = r.completed + excluded.completed, retried = r.retried + excluded.retried,
        failed = r.failed + excluded.failed, cancelled = r.cancelled + excluded.cancelled,
        durations = jobyard.add_histograms(r.durations, excluded.durations),
        waits = jobyard.add_histograms(r.waits, excluded.waits);

    DELETE FROM jobyard.flow WHERE at < now - interval '10 minutes';
    -- Minutes go two whole hours at a time, which the view `stats` counts on.
    DELETE FROM jobyard.rollup WHERE step = '1 minute' AND at < date_bin('2 hours', now - interval '2 hours', origin);
    DELETE FROM jobyard.rollup WHERE step = '20 minutes' AND at < now - interval '25 hours';
    DELETE FROM jobyard.rollup WHERE step = '2 hours' AND at < now - interval '720 hours';

    DELETE FROM jobyard.type_rollup WHERE step = '1 minute' AND at < date_bin('1 hour', now - interval '2 hours', origin);
    DELETE FROM jobyard.type_rollup WHERE step = '1 hour' AND at < now - interval '204 hours';
    DELETE FROM jobyard.type_rollup WHERE step = '24 hours' AND at < now - interval '720 hours';
    -- A type keeps the causes that it had last, however long ago: its dead letters may still be there.
    FOREACH of_type IN ARRAY failing LOOP
        DELETE FROM jobyard.cause WHERE type = of_type AND fingerprint = ANY (ARRAY(
            SELECT fingerprint FROM jobyard.cause WHERE type = of_type ORDER BY last_at DESC OFFSET 100));
    END LOOP;
END $$;
