-- What a ready job waits behind, each counted up to `most`: the jobs of a `higher` priority, the earlier ones of its
-- `own` tenant at its priority, and the other `tenants` that have a turn there. Jobs with no tenant count as one tenant.
CREATE FUNCTION jobyard.place_in_queue(job_id uuid, most integer, OUT higher bigint, OUT own bigint, OUT tenants bigint)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off AS $$
DECLARE
    job record;
BEGIN
    SELECT queue, tenant, priority, run_at, seq INTO job FROM jobyard.live_job WHERE id = job_id;
    SELECT count(*) INTO higher FROM (
        SELECT FROM unnest('{true, false}'::boolean[]) no_tenant, LATERAL (
            SELECT FROM jobyard.live_job
            WHERE state = 'available' AND queue = job.queue AND (tenant IS NULL) = no_tenant AND -priority < -job.priority
            ORDER BY -priority LIMIT most) j
        LIMIT most) ahead;
    SELECT count(*) INTO own FROM (
        SELECT run_at, seq FROM jobyard.jobs_after(job.queue, NULL, job.priority, NULL, '{}', job.tenant, '-infinity', 0) LIMIT most
    ) firsts WHERE (run_at, seq) < (job.run_at, job.seq);
    SELECT least(count(*), most) INTO tenants
    FROM unnest(jobyard.next_stops(job.queue, NULL, job.priority, NULL, '{}', NULL, 0, 0, most + 1, 0, 0))
    WHERE tenant IS DISTINCT FROM job.tenant AND room IS DISTINCT FROM 0;
END $$;
