-- Why a step that is a dead letter must not simply be retried, or NULL. It is NULL at no cost outside a workflow.
--
-- 'workflow_cancelled' is final. A dead letter keeps any other workflow unfinished, so one that is gone was cancelled.
-- 'callback_ran' means that the failure has been acted on, perhaps by a refund: by a failure callback, or by the job that
-- joined it. An operator may overrule that.
CREATE FUNCTION jobyard.retry_obstacle(flow uuid, of_step integer) RETURNS text
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM jobyard.workflow WHERE id = flow AND state <> 'cancelled') THEN
        RETURN 'workflow_cancelled';
    END IF;
    RETURN (SELECT 'callback_ran' FROM jobyard.failure_answers(flow, of_step) LIMIT 1);
END $$;
