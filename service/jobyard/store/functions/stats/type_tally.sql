-- The tally's rows as rows of type_rollup. Each counts when it ended, and its arrivals count when they became due.
-- So enqueueing counts nothing, and a job that has not run yet is missing here.
CREATE VIEW jobyard.type_tally AS
SELECT at, type, coalesce(release, '') AS release, queue, completed,
       timed - completed AS errors,  -- failed attempts
       first_error::integer * timed AS first_errors,  -- those of attempt 1, so that each is another job
       failed,  -- jobs that failed for good
       snoozed::integer::bigint AS snoozed,
       0::bigint AS arrived,
       0::bigint AS minutes,  -- a bit for each minute of the hour in which a job came that no schedule made
       duration_seconds AS seconds,
       -- Sums over completed attempts, of the logarithm of the seconds and of its square. One outlier hardly moves them.
       completed * logarithm AS logs, completed * logarithm * logarithm AS log_squares,
       ran_at AS first_at, ran_at AS last_at,
       -- Counts by bucket of time_bucket.sql, by fingerprint, by reason and by limit key.
       CASE WHEN duration_bucket IS NOT NULL THEN jsonb_build_object(duration_bucket, timed) END AS durations,
       CASE WHEN fingerprint IS NOT NULL THEN jsonb_build_object(fingerprint, timed) END AS causes,
       CASE WHEN snooze_reason IS NOT NULL THEN jsonb_build_object(snooze_reason, 1) END AS snooze_reasons,
       CASE WHEN snoozed_key IS NOT NULL THEN jsonb_build_object(snoozed_key, 1) END AS snoozed_keys
FROM jobyard.tally, LATERAL (
    SELECT ln(greatest(duration_seconds / greatest(timed, 1), 0.0001)) AS logarithm,
           CASE WHEN timed > 0 OR snoozed THEN at END AS ran_at) derived
WHERE timed > 0 OR snoozed OR failed > 0
UNION ALL
SELECT due, type, coalesce(release, ''), queue, 0, 0, 0, 0, 0, arrived,
       produced::integer::bigint << date_part('minute', due AT TIME ZONE 'UTC')::integer,
       0, 0, 0, NULL, NULL, NULL, NULL, NULL, NULL
FROM jobyard.tally, LATERAL (
    SELECT at - (wait_seconds + duration_seconds) / greatest(timed, 1) * interval '1 second' AS due) derived
WHERE arrived > 0;
