-- A key's bookmark, or else a place before all jobs, with no `address`. It always gives one row. The planner inlines it.
--
-- No running job of the key comes before (queue, rank, run_at, seq), and none in its line before (no_tenant, rank, run_at, seq).
CREATE FUNCTION jobyard.bookmark_of(of_key text)
RETURNS TABLE (address tid, queue text, no_tenant boolean, rank smallint, run_at timestamptz, seq bigint)
LANGUAGE sql STABLE AS $$
    SELECT b.address, coalesce(b.queue, ''), coalesce(b.no_tenant, false), coalesce(b.rank, '-101'),
           coalesce(b.run_at, '-infinity'), coalesce(b.seq, 0)
    FROM (SELECT) one LEFT JOIN (
        SELECT ctid AS address, * FROM jobyard.key_bookmark WHERE key = of_key ORDER BY number DESC LIMIT 1) b ON true
    OFFSET 0
$$;
