-- Some of the ready jobs, at a cost that does not grow with the backlog: the `first` of each queue, where jobs that no
-- worker takes end up, and those among the `newest` jobs. `whole` says that the queue has no others.
-- Those that their tenant or key holds back are not counted, so `jobs` can be 0.
CREATE FUNCTION jobyard.sample_ready_jobs(first integer, newest integer)
RETURNS TABLE (queue text, type text, jobs bigint, oldest timestamptz, whole boolean)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
#variable_conflict use_column
DECLARE
    known constant jsonb := jobyard.restraints();
BEGIN
    RETURN QUERY
    WITH RECURSIVE names AS (
        (SELECT queue FROM jobyard.live_job WHERE state = 'available' ORDER BY queue LIMIT 1)
        UNION ALL
        SELECT (SELECT queue FROM jobyard.live_job WHERE state = 'available' AND queue > names.queue ORDER BY queue LIMIT 1)
        FROM names WHERE names.queue IS NOT NULL
    ), seen AS (
        SELECT j.* FROM names, unnest('{true, false}'::boolean[]) no_tenant, LATERAL (
            SELECT id, queue, type, run_at, tenant, limit_key FROM jobyard.live_job
            WHERE state = 'available' AND queue = names.queue AND (tenant IS NULL) = no_tenant
            ORDER BY -priority, run_at, seq LIMIT first) j
        UNION
        SELECT id, queue, type, run_at, tenant, limit_key
        FROM (SELECT id, queue, type, run_at, tenant, limit_key, state FROM jobyard.live_job ORDER BY id DESC LIMIT newest) j
        WHERE state = 'available'
    )
    SELECT queue, type, count(*) FILTER (WHERE free), min(run_at) FILTER (WHERE free), sum(count(*)) OVER (PARTITION BY queue) < first
    FROM seen, LATERAL (SELECT jobyard.restraint_of(known, queue, tenant, limit_key, NULL) IS NULL AS free) its GROUP BY 1, 2;
END $$;
