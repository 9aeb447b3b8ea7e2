-- The runs of a schedule that have failed and only wait for a retry, if a new run need not wait for them: it overtakes
-- them or, with 'allow', runs beside them. A retry that is due may still wait for a limit, its group or a worker.
--
-- A new run may not overtake one whose failure would lock its group or keep the new run out as a duplicate, or to which
-- producers append their own items, or whose join is under way.
CREATE FUNCTION jobyard.backing_off_runs(schedule_name text) RETURNS SETOF uuid
LANGUAGE sql STABLE AS $$
    SELECT run FROM jobyard.schedule s, jobyard.unfinished_runs(schedule_name) run
    WHERE s.name = schedule_name AND s.overlap <> 'queue' AND (
        SELECT j.attempt + j.crashes > 0 AND j.schedule = schedule_name AND NOT jobyard.has_join_under_way(j.id)
               AND (j.state = 'retryable'
                    OR coalesce(j.waits_for, j.state) IN ('limit', 'pending', 'available')
                       AND j.attempts -> -1 ->> 'outcome' IN ('failed', 'timed_out'))
               AND CASE WHEN s.overlap = 'allow' THEN j.group_key IS NULL
                        ELSE NOT j.lock_on_failure AND j.options ->> 'items' IS NULL
                             AND strpos(coalesce(s.job ->> 'unique_states', ''), 'discarded') = 0 END
        FROM jobyard.live_job j WHERE j.id = run)
$$;
