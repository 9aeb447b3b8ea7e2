-- Whether a waiting job is to run again: one of its awaited checkpoints can end, or it has none.
CREATE FUNCTION jobyard.can_go_on(of_job uuid) RETURNS boolean
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
BEGIN
    RETURN (
        SELECT coalesce(bool_or(
            c.state <> 'waiting' OR (c.until <= jobyard.clock()) IS TRUE OR jobyard.next_message(of_job, c.message) IS NOT NULL), true)
        FROM jobyard.checkpoint c WHERE c.job_id = of_job AND c.awaited);
END $$;
