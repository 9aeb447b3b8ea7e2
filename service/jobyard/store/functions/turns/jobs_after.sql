-- One tenant's jobs of one priority that come after a due time and `seq`, in order. A NULL tenant means the jobs
-- that have none. The planner inlines it, so only as many are read as the caller uses.
CREATE FUNCTION jobyard.jobs_after(
    of_queue text, of_key text, of_priority smallint, known_types text[], forbidden text[],
    of_tenant text, after_run_at timestamptz, after_seq bigint)
RETURNS TABLE (address tid, run_at timestamptz, seq bigint)
LANGUAGE sql STABLE AS $$
    (SELECT t.address, t.run_at, t.seq FROM jobyard.tenants_jobs(of_queue, of_key, of_priority, known_types, forbidden) t
     WHERE of_tenant IS NOT NULL AND t.spot = jobyard.tenant_spot(of_tenant) AND (t.run_at, t.seq) > (after_run_at, after_seq)
       AND coalesce(t.tenant, '') = of_tenant  -- In this form, no index on the name can serve it.
     ORDER BY t.run_at, t.seq)
    UNION ALL
    (SELECT j.ctid, j.run_at, j.seq FROM jobyard.live_job j
     WHERE of_tenant IS NULL AND j.state = 'available' AND j.queue = of_queue AND j.tenant IS NULL
       AND -j.priority = -of_priority AND (j.run_at, j.seq) > (after_run_at, after_seq)
       AND jobyard.can_take(j, known_types, forbidden) AND (j.expires_at IS NULL OR j.expires_at > jobyard.clock())
     ORDER BY j.run_at, j.seq)
    UNION ALL
    (SELECT j.ctid, j.run_at, j.seq FROM jobyard.live_job j
     WHERE of_tenant IS NULL AND j.waits_for = 'limit' AND j.limit_key = of_key AND j.tenant IS NULL
       AND -j.priority = -of_priority AND (j.run_at, j.seq) > (after_run_at, after_seq)
       AND jobyard.can_take(j, known_types, forbidden)
     ORDER BY j.run_at, j.seq)
$$;
