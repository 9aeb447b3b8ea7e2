-- An operator's message, with the outcomes of send_message.
--
-- One that `answers` the checkpoint of that number is sent only while that receive waits with no message in sight, and
-- is otherwise 'stale'. A second answer would be left for the job's next receive, which nobody meant to answer.
CREATE FUNCTION jobyard.send_by_hand(to_job uuid, message_name text, message_data json, once_key text, answers integer)
RETURNS text
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET lock_timeout = '500ms' AS $$
BEGIN
    IF answers IS NOT NULL THEN
        PERFORM FROM jobyard.live_job WHERE id = to_job AND finished_at IS NULL FOR UPDATE;
        IF FOUND AND NOT EXISTS (SELECT FROM jobyard.message WHERE job_id = to_job AND idempotency_key = once_key)
           AND NOT EXISTS (
               SELECT FROM jobyard.checkpoint
               WHERE job_id = to_job AND number = answers AND message = message_name AND state = 'waiting'
                 AND (until <= jobyard.clock()) IS NOT TRUE
                 AND NOT EXISTS (
                     SELECT FROM jobyard.message m
                     WHERE m.job_id = to_job AND m.name = message_name AND m.received_by IS NULL))
        THEN
            RETURN 'stale';
        END IF;
    END IF;
    RETURN jobyard.send_message(to_job, message_name, message_data, once_key);
END $$;
