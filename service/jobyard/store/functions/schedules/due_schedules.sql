-- The schedules that a scheduler has something to do for, and the seconds until there will be another.
-- It locks nothing, and reads only the front of one index, so idle schedules cost nothing.
-- A custom rule is left to the workers that have its function.
CREATE FUNCTION jobyard.due_schedules(
    of_worker bigint, leave_out text[], most integer, OUT now timestamptz, OUT next_in double precision, OUT due json)
LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    soonest timestamptz;
BEGIN
    now := jobyard.clock();
    SELECT look_at INTO soonest FROM jobyard.schedule WHERE look_at IS NOT NULL ORDER BY look_at LIMIT 1;
    IF soonest <= now THEN
        SELECT json_agg(s) INTO due FROM (
            SELECT name, revision, rule, jobyard.schedule_position(name) AS position, custom, undeclared, missed,
                   backfill_window AS window, octet_length(coalesce(workflow, job)::text) AS job_bytes
            FROM jobyard.schedule, LATERAL (
                SELECT rule ->> 'custom' IS NOT NULL AS custom,
                       digest IS NOT NULL AND count(*) = 0 AS undeclared, bool_or(worker_id = of_worker) AS own
                FROM jobyard.declarers(name) d (worker_id, declared)
            ) declared
            WHERE look_at <= now AND name <> ALL (leave_out) AND (own OR undeclared OR NOT custom)
            ORDER BY look_at LIMIT most
        ) s;
        SELECT look_at INTO soonest FROM jobyard.schedule WHERE look_at > now ORDER BY look_at LIMIT 1;
    END IF;
    next_in := least(date_part('epoch', soonest - now), 60);
END $$;
