-- The view that programs read. It rests on the tables alone, so it outlasts every function set and keeps its grants.
CREATE OR REPLACE VIEW jobyard.jobs AS
SELECT id, type, queue, state, state = 'discarded' AS dead_letter, priority, attempt, crashes, group_key, schedule,
       workflow_id, flags, reason, created_at, run_at, expires_at, claimed_at AS started_at, finished_at,
       args::jsonb AS args, meta::jsonb AS meta, NULL::jsonb AS result,
       coalesce((SELECT r.progress FROM jobyard.attempt_report r WHERE r.job_id = id), progress)::jsonb AS progress,
       tags, parent_id, tenant
FROM jobyard.live_job
UNION ALL
SELECT id, type, queue, state, false, priority, attempt, crashes, group_key, schedule,
       workflow_id, flags, reason, created_at, run_at, expires_at, started_at, finished_at,
       args::jsonb, meta::jsonb, result::jsonb,
       coalesce((SELECT r.progress FROM jobyard.attempt_report r WHERE r.job_id = id), progress)::jsonb,
       tags, parent_id, tenant
FROM jobyard.finished_job;
