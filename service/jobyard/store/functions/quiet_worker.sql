-- Tells a live worker to claim nothing, or to claim again. Returns whether there is such a worker.
CREATE OR REPLACE FUNCTION jobyard.quiet_worker(worker_id bigint, be_quiet boolean) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE jobyard.worker SET quiet = be_quiet WHERE id = worker_id AND state NOT IN ('stopped', 'lost');
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM pg_notify('jobyard.worker', worker_id::text);
    RETURN true;
END $$;
