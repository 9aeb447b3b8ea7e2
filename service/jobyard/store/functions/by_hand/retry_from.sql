-- Forgets a job's checkpoints from the one with this number on, and retries the job. Returns how many it forgot, or
-- NULL if it changed nothing: retry_jobs does not take the job, there is no such checkpoint, or one of them is a join that
-- has not come to rest.
--
-- The messages that they took are received again, or else dropped.
-- Their failed joins are cancelled, so that no job of an old join is retried beside the new one.
CREATE FUNCTION jobyard.retry_from(
    of_job uuid, first_number integer, seen timestamptz, drop_messages boolean, despite_callback boolean)
RETURNS integer
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET lock_timeout = '500ms' AS $$
DECLARE
    joined constant uuid[] := ARRAY(
        SELECT workflow_id FROM jobyard.checkpoint
        WHERE job_id = of_job AND number >= first_number AND workflow_id IS NOT NULL ORDER BY 1);
    forgotten integer;
BEGIN
    PERFORM jobyard.lock_workflows_within(joined);
    PERFORM jobyard.lock_workflows_of(ARRAY[of_job]);
    PERFORM FROM jobyard.live_job WHERE id = of_job FOR UPDATE;
    IF EXISTS (SELECT FROM jobyard.workflow WHERE id = ANY (joined) AND rested_at IS NULL) THEN
        RETURN NULL;
    END IF;

    WITH gone AS (
        DELETE FROM jobyard.checkpoint WHERE job_id = of_job AND number >= first_number RETURNING name
    ), dropped AS (
        DELETE FROM jobyard.message WHERE drop_messages AND job_id = of_job AND received_by IN (SELECT name FROM gone)
    ), put_back AS (
        UPDATE jobyard.message SET received_by = NULL
        WHERE NOT drop_messages AND job_id = of_job AND received_by IN (SELECT name FROM gone)
    )
    SELECT count(*) INTO forgotten FROM gone;

    PERFORM jobyard.cancel_workflows(joined);
    IF forgotten = 0 OR jobyard.retry_jobs(ARRAY[of_job], seen, despite_callback) = '{}' THEN
        RAISE SQLSTATE 'JY003';
    END IF;
    RETURN forgotten;
EXCEPTION WHEN SQLSTATE 'JY003' THEN
    RETURN NULL;  -- The block is rolled back.
END $$;
