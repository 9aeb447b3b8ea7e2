-- Keeps these keys' bookmarks true for `newcomers`, the jobs that a claim is starting or has set aside. With `forward`,
-- it also moves them up to the first job that is running or in line. The caller holds lock_limits.
--
-- An old snapshot keeps the index entries of all the jobs that a key has had since, and a bookmark lets scans begin
-- after them. A job must never be running or in line before its key's bookmark, or it would go uncounted or never be
-- released. So only apply_key_limits may put one there, and whatever changes a job's place takes it out of the line.
-- To delete a bookmark is always safe.
CREATE FUNCTION jobyard.move_bookmarks(keys text[], newcomers tid[], forward boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WITH place (key, queue, no_tenant, rank, run_at, seq) AS (
        SELECT * FROM (
            SELECT limit_key, queue, tenant IS NULL, -priority, run_at, seq FROM jobyard.live_job WHERE ctid = ANY (newcomers)
            OFFSET 0) j WHERE limit_key = ANY (keys)
        UNION ALL
        SELECT key COLLATE "C", earliest.* FROM unnest(keys) key, jobyard.bookmark_of(key) mark, LATERAL (
            SELECT mark.queue, mark.no_tenant, mark.rank, mark.run_at, mark.seq WHERE NOT forward
            UNION ALL
            (SELECT j.queue, j.tenant IS NULL, -j.priority, j.run_at, j.seq FROM jobyard.live_job j
             WHERE forward AND j.limit_key = key AND coalesce(j.waits_for, j.state) = 'active'
               AND (j.queue, -j.priority, j.run_at, j.seq) >= (mark.queue, mark.rank, mark.run_at, mark.seq)
             ORDER BY 1, 3, 4, 5 LIMIT 1)
            UNION ALL
            SELECT queue, tenant IS NULL, -priority, run_at, seq FROM jobyard.head_of_line(key) WHERE forward) earliest
    ), wanted AS (
        SELECT DISTINCT ON (key) key, min(queue) OVER own AS queue, bool_and(no_tenant) OVER own AS no_tenant, rank, run_at, seq
        FROM place WINDOW own AS (PARTITION BY key) ORDER BY key, rank, run_at, seq
    ), moved AS MATERIALIZED (
        SELECT w.*, mark.address FROM wanted w, jobyard.bookmark_of(w.key) mark
        WHERE (w.queue, w.no_tenant, w.rank, w.run_at, w.seq) <> (mark.queue, mark.no_tenant, mark.rank, mark.run_at, mark.seq)
    ), replaced AS (
        DELETE FROM jobyard.key_bookmark WHERE ctid = ANY (ARRAY(SELECT address FROM moved))
    )
    INSERT INTO jobyard.key_bookmark (key, moved_at, queue, no_tenant, rank, run_at, seq)
    SELECT key, jobyard.clock(), queue, no_tenant, rank, run_at, seq FROM moved;
END $$;
