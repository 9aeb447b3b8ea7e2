-- Takes the mark off these jobs' awaited checkpoints. One that is locked keeps it, which can only wake its job needlessly.
CREATE FUNCTION jobyard.stop_awaiting(ids uuid[]) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
BEGIN
    UPDATE jobyard.checkpoint SET awaited = false
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM jobyard.checkpoint WHERE job_id = ANY (ids) AND awaited FOR UPDATE SKIP LOCKED));
END $$;
