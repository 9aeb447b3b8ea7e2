-- Gives a dead letter or a waiting job other arguments, and with `retry` then does what retry_jobs does.
-- `wanted` is a new_job with its id, args and options. If its unique key changes, `old_keys` and `new_keys` have every
-- form of it before and after, with the main one first. `was` is a digest of the arguments that the caller read.
--
-- Returns 'edited' or 'retried'. With any other outcome nothing has changed: 'resent'; 'stale'; 'refused', for the
-- job's state or a retry_obstacle; 'late', if an HTTP worker may yet answer for the old arguments; 'checkpoints', if
-- it has any; or 'duplicate', with the job that the new key would meet on an enqueue. `despite` may list the last three,
-- and 'callback'.
CREATE FUNCTION jobyard.edit_job(
    wanted json, was bytea, seen timestamptz, old_keys text[], new_keys text[], retry boolean, forget boolean,
    despite text[], request_key text, OUT outcome text, OUT twin uuid)
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET lock_timeout = '500ms' AS $$
DECLARE
    edit constant jobyard.new_job := json_populate_record(NULL::jobyard.new_job, wanted);
    rekeyed constant boolean := old_keys IS NOT NULL;
    job jobyard.live_job;
    old_key jobyard.unique_key;
BEGIN
    outcome := 'resent';
    IF jobyard.note_request(request_key, edit.id) IS NOT NULL THEN
        RETURN;
    END IF;
    PERFORM jobyard.lock_workflows_of(ARRAY[edit.id]);
    INSERT INTO jobyard.unique_key AS k (key, keep_until)
    SELECT DISTINCT unnest(old_keys || new_keys), jobyard.clock() WHERE rekeyed ORDER BY 1
    ON CONFLICT (key) DO UPDATE SET job_id = k.job_id WHERE false;

    SELECT * INTO job FROM jobyard.live_job WHERE id = edit.id FOR UPDATE;
    IF NOT FOUND OR job.state = 'active' THEN
        outcome := 'refused';
        RAISE SQLSTATE 'JY003';
    ELSIF sha256(convert_to(job.args::text, 'UTF8')) <> was
          OR jobyard.changed_at(job.finished_at, job.attempts, job.created_at) > seen THEN
        outcome := 'stale';
        RAISE SQLSTATE 'JY003';
    ELSIF 'late' <> ALL (despite) AND EXISTS (SELECT FROM jobyard.doubtful_attempt WHERE job_id = edit.id) THEN
        outcome := 'late';
        RAISE SQLSTATE 'JY003';
    ELSIF 'checkpoints' <> ALL (despite) AND jobyard.has_checkpoints(edit.id) THEN
        outcome := 'checkpoints';
        RAISE SQLSTATE 'JY003';
    END IF;

    IF rekeyed THEN
        SELECT other.id INTO twin FROM (
            SELECT j.id FROM jobyard.keys_to_search(new_keys) its_key
            JOIN jobyard.live_job j ON j.unique_key = its_key AND j.finished_at IS NULL AND j.cancel_requested_at IS NULL
            UNION ALL
            SELECT k.job_id FROM jobyard.unique_key k
            WHERE k.key = ANY (new_keys) AND k.counts_when_finished
              AND k.created_at > coalesce(jobyard.clock() - edit.unique_period * interval '1 second', '-infinity')
              AND coalesce((SELECT state FROM jobyard.any_job WHERE id = k.job_id LIMIT 1), k.ended_as, 'completed')
                  = ANY (edit.unique_states)
        ) other WHERE other.id <> edit.id AND 'duplicate' <> ALL (despite) LIMIT 1;
        IF FOUND THEN
            outcome := 'duplicate';
            RAISE SQLSTATE 'JY003';
        END IF;
        -- Requests for the old work must no longer be led to this job, and those for the new work must.
        SELECT * INTO old_key FROM jobyard.unique_key WHERE key = ANY (old_keys) AND job_id = edit.id LIMIT 1;
        UPDATE jobyard.unique_key SET job_id = NULL, created_at = NULL WHERE key = ANY (old_keys) AND job_id = edit.id;
        UPDATE jobyard.unique_key
        SET job_id = edit.id, created_at = job.created_at, defaults = edit.options -> 'defaults', given = NULL, ended_as = NULL,
            counts_when_finished = old_key.counts_when_finished IS TRUE
                OR edit.unique_states && '{completed,cancelled,discarded}',
            keep_until = greatest(
                keep_until, old_key.keep_until, job.created_at + edit.unique_period * interval '1 second',
                jobyard.clock() + interval '1 hour')
        WHERE key = ANY (new_keys);
    END IF;

    UPDATE jobyard.live_job
    SET args = edit.args, options = edit.options, flags = jobyard.without_unfit_flags(flags),
        unique_key = CASE WHEN rekeyed THEN new_keys[1] ELSE unique_key END,
        saved = CASE WHEN NOT forget THEN saved END, progress = CASE WHEN NOT forget THEN progress END
    WHERE id = edit.id;

    outcome := 'edited';
    IF retry AND job.state IN ('discarded', 'retryable', 'scheduled') THEN
        outcome := 'retried';
        IF jobyard.retry_jobs(ARRAY[edit.id], NULL, 'callback' = ANY (despite)) = '{}' THEN
            outcome := 'refused';
            RAISE SQLSTATE 'JY003';
        END IF;
    ELSIF job.state = 'available' THEN
        -- For a worker that has skipped the locked row, or that an unfit flag kept from it.
        PERFORM jobyard.wake_workers(job.queue);
    END IF;
EXCEPTION WHEN SQLSTATE 'JY003' THEN
    RETURN;  -- The block is rolled back, and its variables keep their values.
END $$;
