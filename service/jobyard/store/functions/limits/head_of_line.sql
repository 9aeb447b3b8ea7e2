-- The first job that is set aside for this key, with tenants' jobs before the others. It gives one row or none.
-- The planner inlines it.
CREATE FUNCTION jobyard.head_of_line(of_key text) RETURNS SETOF jobyard.live_job
LANGUAGE sql STABLE AS $$
    SELECT head.* FROM jobyard.bookmark_of(of_key) mark, LATERAL (
        SELECT * FROM jobyard.live_job j
        WHERE j.limit_key = of_key AND j.waits_for = 'limit'
          AND (j.tenant IS NULL, -j.priority, j.run_at, j.seq) >= (mark.no_tenant, mark.rank, mark.run_at, mark.seq)
        ORDER BY j.tenant IS NULL, -j.priority, j.run_at, j.seq LIMIT 1) head
$$;
