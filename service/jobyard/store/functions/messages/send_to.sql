-- Does what send_message does, for the job with this id or else with the unique key of `request`, a new_job.
--
-- A key means the one unfinished job that has it. With several, the outcome is 'ambiguous': a guess could approve the
-- wrong one. With none it is 'no_job', unless the last job with that key has had this very message.
CREATE FUNCTION jobyard.send_to(
    given_id uuid, request json, message_name text, message_data json, once_key text, secret_paths json,
    users_transaction boolean, OUT to_job uuid, OUT outcome text)
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    job jobyard.new_job;
    keys text[];
    holders uuid[];
BEGIN
    to_job := given_id;
    IF given_id IS NULL THEN
        job := json_populate_record(NULL::jobyard.new_job, request);
        keys := ARRAY(SELECT * FROM jobyard.keys_to_search(jobyard.keys_of(job)));
        holders := ARRAY(
            SELECT j.id FROM jobyard.live_job j
            WHERE j.unique_key = ANY (keys) AND j.finished_at IS NULL AND j.cancel_requested_at IS NULL
              AND NOT jobyard.defaults_differ(job, j.args, j.options -> 'defaults')
              AND NOT EXISTS (SELECT FROM jobyard.deferred_enqueue WHERE replaced = j.id)
            LIMIT 2);
        to_job := holders[1];
        IF cardinality(holders) = 2 THEN
            outcome := 'ambiguous';
            RETURN;
        ELSIF to_job IS NULL THEN
            SELECT m.job_id INTO to_job
            FROM jobyard.unique_key k JOIN jobyard.message m ON m.job_id = k.job_id AND m.idempotency_key = once_key
            WHERE k.key = ANY (keys) LIMIT 1;
            outcome := CASE WHEN FOUND THEN 'repeated' ELSE 'no_job' END;
            RETURN;
        END IF;
    END IF;
    outcome := jobyard.send_message(to_job, message_name, message_data, once_key, secret_paths, users_transaction);
END $$;
