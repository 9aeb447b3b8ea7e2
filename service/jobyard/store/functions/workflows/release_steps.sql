-- Lets those of the steps that are still waiting go. Only a waiting step is released, so each goes once.
CREATE FUNCTION jobyard.release_steps(flow uuid, steps integer[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    jobs uuid[];
    composites integer[];
BEGIN
    WITH released AS (
        UPDATE jobyard.workflow_step SET state = 'running'
        WHERE workflow_id = flow AND step = ANY (steps) AND state = 'waiting'
        RETURNING step, job_id
    )
    SELECT array_agg(job_id) FILTER (WHERE job_id IS NOT NULL), array_agg(step ORDER BY step) FILTER (WHERE job_id IS NULL)
    INTO jobs, composites FROM released;

    IF jobs IS NOT NULL THEN
        PERFORM jobyard.release_jobs(jobs, 'workflow');
    END IF;
    PERFORM jobyard.review_step(flow, step) FROM unnest(composites) step;
END $$;
