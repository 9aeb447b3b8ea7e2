-- How each schedule stands. The planner inlines it, so a caller's conditions reach the table's indexes.
CREATE FUNCTION jobyard.schedule_report()
RETURNS TABLE (
    name text, status text, problem text, rule jsonb, type text, queue text, args json, meta json, tags text[],
    missed text, backfill_window double precision, overlap text, created_at timestamptz, fired_runs bigint,
    missed_runs bigint, skipped_runs bigint, in_code boolean, rescheduled boolean, resumes_at timestamptz,
    overdue double precision, lateness double precision, declared_rule jsonb, paused_by text, pause_reason text,
    secrets jsonb, workflow text)
LANGUAGE sql STABLE AS $$
    SELECT name, status, CASE WHEN status = 'broken' THEN problem END AS problem, rule,
           job ->> 'type' AS type, job ->> 'queue' AS queue, job -> 'args' AS args, job -> 'meta' AS meta,
           tags, missed, backfill_window, overlap, created_at, fired_runs, missed_runs, skipped_runs,
           declared_rule IS NOT NULL AS in_code, coalesce(declared_rule <> rule, false) AS rescheduled,
           CASE WHEN status = 'paused' THEN nullif(paused_until, 'infinity') END AS resumes_at,
           overdue, coalesce(nullif(overdue, 0), last_lateness) AS lateness, declared_rule,
           CASE WHEN status = 'paused' THEN paused_by END AS paused_by,
           CASE WHEN status = 'paused' THEN pause_reason END AS pause_reason,
           jobyard.secret_paths(job ->> 'type', job -> 'options') AS secrets, workflow ->> 'summary' AS workflow
    FROM jobyard.schedule s,
    LATERAL (SELECT (declared_rule IS NOT NULL OR deleted) AND NOT EXISTS (
        SELECT FROM jobyard.schedule_declaration d JOIN jobyard.worker w ON w.id = d.worker_id
        WHERE d.name = s.name AND w.state IN ('running', 'draining') AND w.heartbeat_at + w.lost_after > now()
    ) AS undeclared) declarers,
    LATERAL (SELECT CASE
        WHEN deleted THEN 'deleted'
        WHEN paused_until > jobyard.clock() THEN 'paused'
        WHEN undeclared THEN 'undeclared'
        WHEN problem IS NOT NULL THEN 'broken'
        WHEN ended THEN 'ended'
        ELSE 'active' END AS status) standing,
    LATERAL (SELECT CASE WHEN status IN ('active', 'broken', 'undeclared') AND coalesce(next_at, look_at) IS NOT NULL
        THEN greatest(date_part('epoch', jobyard.clock() - greatest(coalesce(next_at, look_at), paused_until)), 0)
        ELSE 0 END AS overdue) timing
    WHERE NOT (deleted AND undeclared)
$$;
