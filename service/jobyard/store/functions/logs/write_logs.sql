-- Stores runs of lines, from a list of what job_logs.py calls a Piece.
-- Repeating a call is harmless. It locks no job and needs no lease: a lost worker's last lines are worth having.
-- Those of a job that is gone are dropped: see forget_jobs.
--
-- A quick job has completed by now, so its lines go straight into history, and nothing touches them again.
CREATE FUNCTION jobyard.write_logs(pieces text, latest_kept integer) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    soon constant timestamptz := jobyard.clock() + interval '1 minute';
    filling constant smallint := (SELECT current_slot FROM jobyard.history);
    begun uuid[];
BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtext('jobyard.forget_jobs'), 0);
    WITH written AS (
        INSERT INTO jobyard.job_log (job_id, claimed_at, first_line, review_at, line_count, attempt, slot, content)
        SELECT l.id, l.run_at + l.waited * interval '1 second', l.first_line, CASE WHEN f.slot IS NULL THEN soon END,
               l.line_count, l.attempt, coalesce(f.slot, -1), l.content
        FROM json_to_recordset(pieces::json) l (
            id uuid, run_at timestamptz, waited double precision, attempt integer, first_line bigint, line_count integer,
            content text)
        LEFT JOIN LATERAL (
            SELECT slot FROM jobyard.finished_job WHERE slot = filling AND id = l.id AND state = 'completed' LIMIT 1
        ) f ON true
        WHERE f.slot IS NOT NULL OR (SELECT true FROM jobyard.any_job WHERE id = l.id LIMIT 1)
        ON CONFLICT DO NOTHING
        RETURNING job_id, slot, first_line
    )
    SELECT array_agg(DISTINCT job_id) INTO begun FROM written WHERE slot = -1 AND first_line = 0;

    -- The first attempt's log and the latest ones are kept, so that a job which snoozes for ever stays bounded.
    IF begun IS NOT NULL THEN
        DELETE FROM jobyard.job_log_open WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM (
                SELECT ctid, dense_rank() OVER (PARTITION BY job_id ORDER BY claimed_at DESC) AS place,
                       claimed_at > min(claimed_at) OVER (PARTITION BY job_id) AS later
                FROM jobyard.job_log_open WHERE job_id = ANY (begun)
            ) ranked WHERE later AND place > latest_kept));
    END IF;
END $$;
