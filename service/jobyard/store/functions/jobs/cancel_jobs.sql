-- Cancels waiting jobs, and asks the workers of running ones to stop them. What they have joined is cancelled with them.
-- Returns those of `ids` that were affected.
--
-- An operator's action gives way after a moment, here and elsewhere: while it waited for one row it
-- would keep workers from the rows that it has already locked.
CREATE FUNCTION jobyard.cancel_jobs(ids uuid[]) RETURNS uuid[]
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET lock_timeout = '500ms' AS $$
DECLARE
    stopped uuid[];
BEGIN
    PERFORM jobyard.lock_workflows_within(jobyard.joins_of(ids));
    stopped := jobyard.stop_jobs(ids);
    -- Asked again, because a job could start a join until its row was locked.
    PERFORM jobyard.cancel_workflows(jobyard.joins_of(stopped));
    RETURN stopped;
END $$;
