-- Sends a message to one job in the caller's transaction. The job is given by its id, or by an explicit unique key.
-- Returns false if the job has had a message with this idempotency key, and so gets no other.
-- Bad input raises invalid_parameter_value, an unknown id no_data_found, and a finished job, or a key that is not that
-- of exactly one unfinished job, object_not_in_prerequisite_state.
--
-- Its rights and its parameters follow the same rules as those of enqueue.
CREATE OR REPLACE FUNCTION jobyard.send(
    job_id uuid DEFAULT NULL, name text DEFAULT NULL, data jsonb DEFAULT NULL,
    idempotency_key text DEFAULT NULL, unique_key text DEFAULT NULL)
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sent record;
BEGIN
    IF num_nonnulls(job_id, unique_key) <> 1 THEN
        PERFORM jobyard.refuse('Say which job the message is for, with either job_id or unique_key.');
    END IF;
    PERFORM jobyard.check_key(coalesce(name, ''), 'A message''s name');
    SELECT * INTO sent FROM jobyard.send_to(
        job_id, json_build_object('unique_key', jobyard.check_key(unique_key, 'unique_key')), name,
        jobyard.check_object(jsonb_build_object('', data), 'The message', 65) -> '', idempotency_key, NULL, true);
    CASE sent.outcome
        WHEN 'sent', 'repeated' THEN
            RETURN sent.outcome = 'sent';
        WHEN 'not_found' THEN
            RAISE no_data_found USING MESSAGE = format('There is no job %s, so nothing was sent.', job_id);
        ELSE
            RAISE object_not_in_prerequisite_state USING MESSAGE = CASE sent.outcome
                WHEN 'finished' THEN format('Job %s has finished, so nothing was sent.', sent.to_job)
                WHEN 'no_job' THEN 'No unfinished job has this unique key, so nothing was sent.'
                ELSE 'Several unfinished jobs have this unique key, so nothing was sent. Send it by job_id.' END;
    END CASE;
END $$;
