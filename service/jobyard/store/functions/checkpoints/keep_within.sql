-- Keeps a run inside the handler's own transaction, whose writes then share the fence. Returns false if the worker no
-- longer holds the job. `after` is as for add_runs: the transaction's snapshot may be older than other checkpoints.
CREATE FUNCTION jobyard.keep_within(of_worker bigint, of_claim bigint, lease_ms integer, after integer, run json) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    job uuid;
BEGIN
    -- As in complete_job: nobody can rescue a locked job, so the server ends the session of a worker that freezes.
    PERFORM set_config('idle_in_transaction_session_timeout', lease_ms::text, true);
    SELECT id INTO job FROM jobyard.live_job WHERE worker_id = of_worker AND claim = of_claim FOR SHARE;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM jobyard.add_runs(ARRAY[job], ARRAY[json_populate_record(NULL::jobyard.entry, run)], 'completed', after);
    RETURN true;
END $$;
