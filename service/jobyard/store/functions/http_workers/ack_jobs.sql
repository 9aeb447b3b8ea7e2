-- Completes the leased jobs whose acks need no weighing, and returns each with its ack's place in the arrays.
-- An ack that names no worker or no attempt has NULL there.
--
-- It passes over a job that is cancelled, in doubt or locked, and every ack of a job but the first that fits.
-- So it waits for no job, and one ack never holds up the others.
CREATE FUNCTION jobyard.ack_jobs(ids uuid[], named_workers bigint[], named_attempts bigint[], results text[])
RETURNS TABLE (
    place bigint, queue text, type text, workflow_id uuid, run_at timestamptz, claimed_at timestamptz,
    duration double precision, now timestamptz)
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    job record;
    taken uuid[] := '{}';
    workers bigint[] := '{}';
    claims bigint[];
    durations double precision[];
    kept text[];
BEGIN
    now := jobyard.clock();
    FOR job IN
        SELECT ack.ordinality, ack.result, j.*
        FROM unnest(ids, named_workers, named_attempts, results) WITH ORDINALITY ack (id, worker_id, attempt, result), LATERAL (
            SELECT j.id, j.queue, j.type, j.workflow_id, j.worker_id, j.claim, j.claimed_at, j.run_at FROM jobyard.live_job j
            WHERE j.id = ack.id AND j.lease IS NOT NULL AND j.cancel_requested_at IS NULL
              AND j.attempt = coalesce(ack.attempt, j.attempt)
              AND (j.worker_id = coalesce(ack.worker_id, j.worker_id) OR (SELECT nameless FROM jobyard.worker WHERE id = j.worker_id))
              AND (SELECT true FROM jobyard.doubtful_attempt WHERE job_id = j.id LIMIT 1) IS NULL
              -- A claim that this statement's snapshot does not show may have doubts that it does not show either.
              AND j.claim = (SELECT seen.claim FROM jobyard.live_job seen WHERE seen.id = ack.id)
            FOR UPDATE SKIP LOCKED) j
    LOOP
        CONTINUE WHEN job.id = ANY (taken);
        place := job.ordinality;
        queue := job.queue;
        type := job.type;
        workflow_id := job.workflow_id;
        run_at := job.run_at;
        claimed_at := job.claimed_at;
        duration := greatest(date_part('epoch', now - job.claimed_at), 0);
        RETURN NEXT;
        taken := taken || job.id;
        workers := workers || job.worker_id;
        claims := claims || job.claim;
        durations := durations || duration;
        kept := array_append(kept, job.result);
    END LOOP;
    IF claims IS NOT NULL THEN
        PERFORM jobyard.complete_jobs(
            workers[1], claims, array_fill(0::double precision, ARRAY[cardinality(claims)]), durations, kept, '{}', '{}',
            other_workers => workers[2:]);
    END IF;
END $$;
