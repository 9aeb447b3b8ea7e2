-- Looks at the open rows of logs that are due for it, and returns whether more are left. Those of a completed job join
-- it in history, and those of a job that is gone are deleted. So finishing a job costs nothing for its log, and a
-- handler's old snapshot does not meet it.
--
-- The others are looked at ever more seldom, but always before their job can be past retention.
CREATE FUNCTION jobyard.prune_logs(batch integer DEFAULT 2000) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    now constant timestamptz := jobyard.clock();
    kept_for constant interval := (SELECT retention FROM jobyard.history);
    due tid[];
BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtext('jobyard.forget_jobs'), 0);
    due := ARRAY(
        SELECT ctid FROM jobyard.job_log_open WHERE review_at <= now ORDER BY review_at LIMIT batch FOR UPDATE SKIP LOCKED);
    IF due = '{}' THEN
        RETURN false;
    END IF;
    WITH taken AS (
        DELETE FROM jobyard.job_log_open WHERE ctid = ANY (due) RETURNING *
    )
    INSERT INTO jobyard.job_log (job_id, claimed_at, first_line, review_at, line_count, attempt, slot, content)
    SELECT job_id, claimed_at, first_line, job.review_at, line_count, attempt, job.slot, content
    FROM taken, LATERAL (
        SELECT -1 AS slot, now + greatest(least(now - taken.claimed_at, kept_for), interval '1 minute') AS review_at
        FROM jobyard.live_job WHERE id = taken.job_id
        UNION ALL
        SELECT CASE WHEN state = 'completed' THEN slot ELSE -1 END,
               CASE WHEN state <> 'completed' THEN greatest(finished_at + kept_for, now + kept_for / 32) END
        FROM jobyard.finished_job WHERE id = taken.job_id
        LIMIT 1
    ) job
    ON CONFLICT DO NOTHING;
    RETURN cardinality(due) = batch;
END $$;
