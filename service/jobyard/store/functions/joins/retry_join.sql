-- Retries the failed steps of a join whose handler has come to it again. The caller has locked the workflow, and then the
-- job. If no step can be retried, the join fails again at once. A cancelled one is final.
--
-- Nobody has been asked. So a step stays as it is if it was parked after a crash, or if a failure callback has answered it.
CREATE FUNCTION jobyard.retry_join(parent_job uuid, join_name text, flow uuid) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
BEGIN
    UPDATE jobyard.checkpoint SET try_again = false WHERE job_id = parent_job AND name = join_name;
    IF NOT EXISTS (SELECT FROM jobyard.workflow WHERE id = flow AND state <> 'cancelled') THEN
        RETURN;
    END IF;
    UPDATE jobyard.checkpoint SET state = 'waiting', value = NULL, finished_at = NULL WHERE job_id = parent_job AND name = join_name;
    UPDATE jobyard.workflow SET rested_at = NULL WHERE id = flow;
    PERFORM jobyard.retry_jobs(ARRAY(
        SELECT id FROM jobyard.live_job
        WHERE id = ANY (ARRAY(SELECT job_id FROM jobyard.workflow_step WHERE workflow_id = flow AND state = 'failed'))
          AND reason NOT IN ('crashed', 'keeps_crashing')));  -- Only a dead letter has a reason.
    PERFORM jobyard.catch_up_workflow(flow);
END $$;
