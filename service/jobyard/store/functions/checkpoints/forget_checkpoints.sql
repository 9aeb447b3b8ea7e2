-- Deletes the checkpoints and messages of jobs that are gone, or that the caller has locked.
CREATE FUNCTION jobyard.forget_checkpoints(ids uuid[]) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    DELETE FROM jobyard.checkpoint WHERE job_id = ANY (ids);
    DELETE FROM jobyard.message WHERE job_id = ANY (ids);
END $$;
