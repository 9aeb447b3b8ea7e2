-- Whether anything that a job has joined can still run without a retry. The job itself may have ended.
CREATE FUNCTION jobyard.has_join_under_way(job uuid) RETURNS boolean
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
    RETURN EXISTS (SELECT FROM jobyard.workflow WHERE joined_by = job AND rested_at IS NULL);
END $$;
