-- Claims up to `most` jobs of one queue, best first, numbering them from `first_claim`.
--
-- The scan resumes after the given key, and so does not wade through the dead index entries that an
-- old snapshot keeps alive. Only the first `free` jobs start at once. A job that must not restart after
-- a crash is never claimed beyond those, and what follows it waits too, or it would starve.
--
-- The settings pin the plan, here and in the other hot functions: statistics that date from an empty
-- table would otherwise choose a scan of the whole table, and keep it while the table grows.
CREATE OR REPLACE FUNCTION jobyard.claim_jobs(
    claimer bigint, first_claim bigint, from_queue text, known_types text[], no_restart_types text[],
    free integer, most integer, after_priority smallint, after_run_at timestamptz, after_seq bigint)
RETURNS TABLE (
    claim bigint, id uuid, type text, args text, waited double precision, attempt integer, crashes integer,
    options text, meta text, group_key text, schedule text, priority smallint, run_at timestamptz, seq bigint)
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
DECLARE
    now constant timestamptz := jobyard.clock();
BEGIN
    IF EXISTS (SELECT FROM jobyard.queue WHERE name = from_queue AND paused_at IS NOT NULL)
       OR NOT EXISTS (SELECT FROM jobyard.worker WHERE id = claimer AND state = 'running') THEN
        RETURN;
    END IF;

    RETURN QUERY
    WITH locked AS MATERIALIZED (
        SELECT ctid AS address, coalesce(restart_after_crash, type <> ALL (no_restart_types)) AS restarts
        FROM jobyard.live_job
        WHERE state = 'available' AND queue = from_queue
          AND (-priority, run_at, seq) > (-after_priority, coalesce(after_run_at, '-infinity'), after_seq)
          AND type = ANY (known_types) AND (expires_at IS NULL OR expires_at > now)
        ORDER BY -priority, run_at, seq
        LIMIT most
        FOR UPDATE SKIP LOCKED
    ), numbered AS MATERIALIZED (
        SELECT address, restarts, row_number() OVER () AS place FROM locked
    )
    UPDATE jobyard.live_job j
    SET state = 'active', worker_id = claimer, claim = first_claim + n.place - 1, claimed_at = now,
        attempt = j.attempt + 1, restart_after_crash = CASE WHEN n.restarts THEN j.restart_after_crash ELSE false END
    FROM numbered n
    WHERE j.ctid = n.address
      AND n.place < coalesce((SELECT min(place) FROM numbered WHERE place > free AND NOT restarts), most + 1)
    RETURNING j.claim, j.id, j.type, j.args::text, date_part('epoch', now - j.run_at), j.attempt, j.crashes,
              j.options::text, j.meta::text, j.group_key, j.schedule, j.priority, j.run_at, j.seq;
END $$;
