-- Gives up workers whose leases have run out, and takes back every job that no live worker holds.
-- Returns the rescued jobs' new states.
CREATE OR REPLACE FUNCTION jobyard.rescue_jobs(rescuer bigint) RETURNS TABLE (job_id uuid, queue text, type text, state text)
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
#variable_conflict use_column
DECLARE
    owner bigint;
BEGIN
    -- When the database was out of reach, everybody's lease ran out through no fault of theirs. So after
    -- a silence of the rescuer's own, or a restart of the server, the others get time to report.
    IF NOT EXISTS (
        SELECT FROM jobyard.worker
        WHERE id = rescuer AND clock_timestamp() - lost_after / 2 BETWEEN reconnected_at AND heartbeat_at
    ) THEN
        RETURN;
    END IF;
    FOR owner IN
        UPDATE jobyard.worker SET state = CASE state WHEN 'stopping' THEN 'stopped' ELSE 'lost' END, busy = 0
        WHERE id IN (
            SELECT id FROM jobyard.worker
            WHERE state NOT IN ('stopped', 'lost') AND heartbeat_at + lost_after < clock_timestamp()
              AND pg_postmaster_start_time() + lost_after / 2 < clock_timestamp()
            FOR UPDATE SKIP LOCKED)
        RETURNING id
    LOOP
        PERFORM jobyard.end_stuck_claims(owner);
    END LOOP;

    FOR owner IN
        SELECT worker_id FROM jobyard.live_job WHERE worker_id IS NOT NULL
        EXCEPT SELECT id FROM jobyard.worker WHERE state NOT IN ('stopped', 'lost')
    LOOP
        RETURN QUERY SELECT * FROM jobyard.take_back_jobs(owner);
    END LOOP;
END $$;
