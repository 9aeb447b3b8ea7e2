-- Gives back the start that a job's claim was charged, if any, because the job was handed back unstarted.
--
-- It needs no lock on the limit, since it only makes room. It waits for no row: the caller may hold locks that come
-- later in the order, and a start that stays counted breaks no limit.
CREATE FUNCTION jobyard.refund_rate(of_scope text, of_name text, target uuid, claimed_at timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE jobyard.rate_use
    SET refunded = refunded + 1, job_ids = array_remove(job_ids, target),
        carried_rate = CASE WHEN refunded + 1 < starts THEN carried_rate END
    WHERE ctid = (
        SELECT ctid FROM jobyard.rate_use
        WHERE scope = of_scope AND name = of_name AND at >= claimed_at AND target = ANY (job_ids)
        ORDER BY at LIMIT 1 FOR UPDATE SKIP LOCKED);
    IF FOUND AND of_scope = 'queue' THEN
        PERFORM jobyard.wake_workers(of_name);
    END IF;
END $$;
