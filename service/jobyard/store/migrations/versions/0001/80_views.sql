CREATE VIEW jobyard.any_job AS
SELECT id, seq, type, queue, state, state = 'discarded' AS dead_letter, priority, attempt, crashes,
       group_key, holds_group, lock_on_failure, unique_key, schedule, reason,
       created_at, run_at, expires_at, claimed_at AS started_at, finished_at, cancel_requested_at,
       worker_id, NULL::text AS worker, NULL::text AS trace_id,
       workflow_id, step, held, limit_key, throttled, flags, fingerprint,
       args, meta, options, NULL::json AS result, attempts, progress, saved
FROM jobyard.live_job
UNION ALL
SELECT id, seq, type, queue, state, false, priority, attempt, crashes,
       group_key, false, lock_on_failure, unique_key, schedule, reason,
       created_at, run_at, expires_at, started_at, finished_at, NULL::timestamptz,
       NULL::bigint, worker, trace_id,
       workflow_id, step, false, limit_key, false, flags, NULL::text COLLATE "C",
       args, meta, options, result, attempts, progress, saved
FROM jobyard.finished_job;

CREATE VIEW jobyard.jobs AS
SELECT id, type, queue, state, dead_letter, priority, attempt, crashes, group_key, schedule, workflow_id, flags, reason,
       created_at, run_at, expires_at, started_at, finished_at,
       args::jsonb AS args, meta::jsonb AS meta, result::jsonb AS result, progress::jsonb AS progress
FROM jobyard.any_job;
