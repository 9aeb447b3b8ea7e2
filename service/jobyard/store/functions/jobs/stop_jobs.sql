-- Cancels waiting jobs, and asks the workers of running ones to stop them. Returns the jobs affected.
-- It leaves what they have joined to the caller, or else to upkeep. The caller sets a short lock_timeout.
CREATE FUNCTION jobyard.stop_jobs(ids uuid[]) RETURNS uuid[]
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    waiting uuid[];
    running uuid[];
BEGIN
    SELECT array_agg(id) FILTER (WHERE state NOT IN ('active', 'discarded')), array_agg(id) FILTER (WHERE state = 'active')
    INTO waiting, running
    FROM (SELECT id, state FROM jobyard.live_job WHERE id = ANY (ids) ORDER BY worker_id, claim, id FOR UPDATE) locked;

    PERFORM jobyard.archive_jobs(waiting, 'cancelled', NULL);
    IF running IS NOT NULL THEN
        UPDATE jobyard.live_job SET cancel_requested_at = coalesce(cancel_requested_at, jobyard.clock())
        WHERE id = ANY (running);
        PERFORM pg_notify('jobyard.worker', worker_id::text) FROM jobyard.live_job WHERE id = ANY (running);
        -- An HTTP worker cannot be told. So its job ends now, unless a group or a limit must wait for the handler.
        PERFORM jobyard.settle_lease(worker_id, json_build_object('claim', claim, 'outcome', 'cancelled'), false)
        FROM jobyard.live_job j
        WHERE id = ANY (running) AND lease IS NOT NULL AND NOT holds_group AND limit_key IS NULL
          AND NOT EXISTS (SELECT FROM jobyard.job_limit WHERE scope = 'queue' AND name = j.queue);
    END IF;
    RETURN coalesce(waiting || running, '{}');
END $$;
