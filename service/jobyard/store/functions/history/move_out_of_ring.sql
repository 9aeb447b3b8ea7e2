-- After a type has got a retention of its own: looks at the next `batch` jobs in history, and moves those of such
-- types beside the ring, with their logs. Returns whether more are left to look at.
CREATE FUNCTION jobyard.move_out_of_ring(batch integer) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    ring jobyard.history;
    ids uuid[];
    moving uuid[];
BEGIN
    SELECT * INTO ring FROM jobyard.history WHERE moved_to IS NOT NULL FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    SELECT array_agg(id ORDER BY id), array_agg(id) FILTER (WHERE slot <> 10 AND ring.by_type ? type) INTO ids, moving
    FROM (SELECT id, slot, type FROM jobyard.finished_job WHERE id > ring.moved_to ORDER BY id LIMIT batch) next_jobs;
    IF moving IS NOT NULL THEN
        PERFORM pg_advisory_xact_lock(hashtext('jobyard.forget_jobs'), 0);
        UPDATE jobyard.finished_job SET slot = 10 WHERE id = ANY (moving);
        UPDATE jobyard.job_log SET slot = 10 WHERE job_id = ANY (moving) AND slot >= 0;
    END IF;
    UPDATE jobyard.history SET moved_to = ids[batch];
    RETURN ids[batch] IS NOT NULL;
END $$;
