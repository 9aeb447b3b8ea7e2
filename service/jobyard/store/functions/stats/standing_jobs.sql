-- The live jobs, each with its standing. operations/backlog.py lists the same jobs. For a job that is to start, that is
-- 'locked', 'held_up' or 'behind_wait' in its group's line, a value of restraint_of, or NULL if it waits for nothing but
-- its time and a worker. A dead letter that locks its group is 'holder'. `to_start` says that its wait counts once it is
-- due. `known` is as for restraint_of. The planner inlines it. Its text columns have the default collation, so a
-- comparison must say COLLATE "C" to use an index. Callers turn nested loops off, because statistics that date from before
-- a burst of groups would have each job compared with every holder.
CREATE FUNCTION jobyard.standing_jobs(known jsonb)
RETURNS TABLE (
    id uuid, queue text, type text, state text, flags text[], waits_for text, tenant text, limit_key text,
    run_at timestamptz, to_start boolean, standing text)
LANGUAGE sql STABLE AS $$
    SELECT j.id, j.queue, j.type, j.state, j.flags, j.waits_for, j.tenant, j.limit_key, j.run_at,
           j.worker_id IS NULL AND j.finished_at IS NULL AND coalesce(j.waits_for, 'limit') = 'limit' AND holder.suspended IS NOT TRUE,
           CASE WHEN j.finished_at IS NOT NULL THEN CASE WHEN j.holds_group THEN 'holder' END
                WHEN j.worker_id IS NOT NULL OR j.waits_for <> 'limit' THEN NULL
                WHEN holder.locked AND j.waits_for IS NULL THEN 'locked'
                WHEN holder.suspended THEN 'behind_wait'
                ELSE coalesce(
                    jobyard.restraint_of(known, j.queue, j.tenant, j.limit_key, j.waits_for),
                    CASE WHEN (holder.stopped OR holder.queue <> j.queue) AND NOT j.holds_group THEN 'held_up' END)
           END COLLATE "C"
    FROM jobyard.live_job j LEFT JOIN jobyard.group_holder holder ON holder.group_key = j.group_key
$$;
