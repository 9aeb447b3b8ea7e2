-- Some of the ready jobs, at a cost that does not grow with the backlog: the `first` of each queue, where jobs that no
-- worker takes end up, and those among the `newest` jobs. `whole` says that the queue has no others.
CREATE FUNCTION jobyard.sample_ready_jobs(first integer, newest integer)
RETURNS TABLE (queue text, type text, jobs bigint, oldest timestamptz, whole boolean)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    WITH RECURSIVE names AS (
        (SELECT queue FROM jobyard.live_job WHERE state = 'available' ORDER BY queue LIMIT 1)
        UNION ALL
        SELECT (SELECT queue FROM jobyard.live_job WHERE state = 'available' AND queue > names.queue ORDER BY queue LIMIT 1)
        FROM names WHERE names.queue IS NOT NULL
    ), seen AS (
        SELECT j.* FROM names, unnest('{true, false}'::boolean[]) no_tenant, LATERAL (
            SELECT id, queue, type, run_at FROM jobyard.live_job
            WHERE state = 'available' AND queue = names.queue AND (tenant IS NULL) = no_tenant
            ORDER BY -priority, run_at, seq LIMIT first) j
        UNION
        SELECT id, queue, type, run_at
        FROM (SELECT id, queue, type, run_at, state FROM jobyard.live_job ORDER BY id DESC LIMIT newest) j
        WHERE state = 'available'
    )
    SELECT queue, type, count(*), min(run_at), sum(count(*)) OVER (PARTITION BY queue) < first FROM seen GROUP BY 1, 2;
END $$;
