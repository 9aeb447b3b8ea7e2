-- Ends the steps of a range that were never released, as 'cancelled' or 'skipped', and cancels their jobs.
CREATE FUNCTION jobyard.drop_steps(flow uuid, from_step integer, to_step integer, new_state text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    jobs uuid[];
BEGIN
    WITH dropped AS (
        UPDATE jobyard.workflow_step SET state = new_state
        WHERE workflow_id = flow AND step BETWEEN from_step AND to_step AND state = 'waiting'
        RETURNING job_id
    )
    SELECT array_agg(job_id) INTO jobs FROM dropped WHERE job_id IS NOT NULL;
    IF jobs IS NOT NULL THEN
        PERFORM jobyard.archive_jobs(jobs, 'cancelled', CASE new_state WHEN 'skipped' THEN 'skipped' ELSE 'workflow_cancelled' END);
    END IF;
END $$;
