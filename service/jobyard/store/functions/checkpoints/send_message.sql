-- Gives a job a message, whether or not it waits for one yet. It locks nothing of the job.
-- Returns 'sent', or else changes nothing and returns 'repeated' if the job has had a message with this key, 'finished'
-- if it is in history or is a dead letter, or 'not_found'. It raises only for bad input.
CREATE FUNCTION jobyard.send_message(
    to_job uuid, message_name text, message_data json, key text DEFAULT NULL, secret_paths json DEFAULT NULL,
    users_transaction boolean DEFAULT false)
RETURNS text
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    finished boolean;
BEGIN
    PERFORM jobyard.check_key(coalesce(message_name, ''), 'A message''s name'), jobyard.check_key(key, 'The idempotency key');
    IF octet_length(message_data::text) > 1048576 THEN
        PERFORM jobyard.refuse('The message is over the limit of 1 MiB. Store the data elsewhere, and send its id.');
    END IF;
    IF users_transaction THEN
        PERFORM jobyard.withhold_hints();
    END IF;

    SELECT finished_at IS NOT NULL INTO finished FROM jobyard.any_job WHERE id = to_job LIMIT 1;
    IF NOT FOUND THEN
        RETURN 'not_found';
    ELSIF finished THEN
        RETURN CASE WHEN EXISTS (SELECT FROM jobyard.message WHERE job_id = to_job AND idempotency_key = key)
                    THEN 'repeated' ELSE 'finished' END;
    END IF;
    INSERT INTO jobyard.message (job_id, sent_at, name, idempotency_key, data, secrets)
    VALUES (to_job, jobyard.clock(), message_name, key, coalesce(message_data, 'null'), secret_paths)
    ON CONFLICT (job_id, idempotency_key) WHERE idempotency_key IS NOT NULL DO NOTHING;
    IF NOT FOUND THEN
        RETURN 'repeated';
    END IF;
    PERFORM jobyard.wake_waiting(ARRAY[to_job]);
    RETURN 'sent';
END $$;
