-- Deletes jobs that are past their type's own retention. Returns whether there may be more.
-- Each stays for 10 seconds at least, so that whoever polls for its result gets it.
CREATE FUNCTION jobyard.prune_types(batch integer DEFAULT 1000) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET lock_timeout = '500ms' AS $$
DECLARE
    now constant timestamptz := jobyard.clock();
    ring jobyard.history;
    moving boolean;
    due uuid[];
    held uuid[];
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtext('jobyard.prune_types'), 0) THEN
        RETURN false;
    END IF;
    moving := jobyard.move_out_of_ring(batch * 5);
    SELECT * INTO ring FROM jobyard.history;
    -- A type that has gone back to the general retention may still have jobs here.
    WITH RECURSIVE types (name) AS (
        SELECT min(type) FROM jobyard.finished_job_10
        UNION ALL
        SELECT (SELECT min(type) FROM jobyard.finished_job_10 WHERE type > name) FROM types WHERE name IS NOT NULL
    )
    SELECT ARRAY(
        SELECT old.id FROM types, LATERAL (
            SELECT id FROM jobyard.finished_job_10
            WHERE type = name AND finished_at < now - greatest(interval '10 seconds', coalesce(
                      (ring.by_type ->> name)::double precision * interval '1 second', ring.retention))
              -- A trial would take a job that is gone for one that has failed.
              AND id <> ALL (ARRAY(SELECT unnest(trial_ids) FROM jobyard.bulk WHERE state = 'trial'))
            ORDER BY finished_at LIMIT batch
        ) old LIMIT batch) INTO due;
    IF due = '{}' THEN
        RETURN moving;
    END IF;

    -- A unique key remembers its job for as long as it would under the general retention.
    UPDATE jobyard.unique_key k SET ended_as = j.state, keep_until = greatest(k.keep_until, j.finished_at + ring.retention)
    FROM jobyard.finished_job_10 j
    WHERE j.id = k.job_id AND j.id = ANY (due) AND k.key = ANY (ARRAY(
        SELECT key FROM jobyard.unique_key WHERE job_id = ANY (due) AND counts_when_finished FOR UPDATE SKIP LOCKED));
    held := ARRAY(SELECT job_id FROM jobyard.unique_key WHERE job_id = ANY (due) AND counts_when_finished AND ended_as IS NULL);
    PERFORM jobyard.forget_jobs(ARRAY(SELECT unnest(due) EXCEPT SELECT unnest(held)));
    RETURN moving OR (cardinality(due) = batch AND NOT due <@ held);
EXCEPTION WHEN lock_not_available THEN
    RETURN false;
END $$;
