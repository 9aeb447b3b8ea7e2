-- Claims up to `most` jobs of one queue, best first, numbering them from `first_claim`.
-- A row of NULLs says that it set jobs aside for their keys, so a short claim does not mean an empty queue.
--
-- The scan resumes after the given key, and so does not wade through the dead index entries that an
-- old snapshot keeps alive. Only the first `free` jobs start at once. A job under a limit, or one that
-- must not restart after a crash, is never claimed beyond those, and what follows it waits too, or it
-- would starve.
--
-- The settings pin the plan, here and in the other hot functions: statistics that date from an empty
-- table would otherwise choose a scan of the whole table, and keep it while the table grows.
CREATE FUNCTION jobyard.claim_jobs(
    of_worker bigint, first_claim bigint, from_queue text, known_types text[], no_restart_types text[], forbidden text[],
    free integer, most integer, after_priority smallint, after_run_at timestamptz, after_seq bigint,
    above_priority smallint DEFAULT -101)
RETURNS TABLE (
    claim bigint, id uuid, type text, args text, waited double precision, attempt integer, crashes integer,
    options text, meta text, group_key text, schedule text, saved text, workflow_id uuid, step integer,
    wakes boolean, priority smallint, run_at timestamptz, seq bigint, tags text[], tenant text)
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
DECLARE
    now constant timestamptz := jobyard.clock();
    of_release text;
    limited boolean;
    rate_window interval;
    addresses tid[];
    needs_slot boolean[];
    any_keyed boolean;
    any_large boolean;
    allowed tid[];
BEGIN
    PERFORM pg_advisory_xact_lock_shared(of_worker);  -- for end_stuck_claims to find
    SELECT EXISTS (SELECT FROM jobyard.job_limit WHERE scope = 'queue' AND name = from_queue), release
    INTO limited, of_release FROM jobyard.worker
    WHERE id = of_worker AND state = 'running' AND NOT quiet
      AND NOT EXISTS (SELECT FROM jobyard.current_pause WHERE scope = 'queue' AND name = from_queue);
    IF NOT FOUND THEN
        RETURN;
    ELSIF limited THEN
        PERFORM jobyard.lock_limits('queue', ARRAY[from_queue]);
        SELECT least(free, room), per INTO most, rate_window FROM jobyard.limit_room('queue', from_queue, NULL);
    END IF;

    SELECT array_agg(address), array_agg(keyed OR NOT restarts), bool_or(keyed), bool_or(large)
    INTO addresses, needs_slot, any_keyed, any_large
    FROM (
        SELECT ctid AS address, limit_key IS NOT NULL AS keyed,
               jobyard.may_be_large(args) OR jobyard.may_be_large(meta) OR jobyard.may_be_large(saved) AS large,
               coalesce(restart_after_crash, type <> ALL (no_restart_types)) AS restarts
        FROM jobyard.live_job j
        WHERE state = 'available' AND queue = from_queue
          AND (-priority, run_at, seq) > (-after_priority, coalesce(after_run_at, '-infinity'), after_seq)
          AND -priority < -above_priority
          AND jobyard.can_take(j, known_types, forbidden) AND (expires_at IS NULL OR expires_at > now)
        ORDER BY -priority, run_at, seq
        LIMIT most
        FOR UPDATE SKIP LOCKED
    ) locked;
    IF addresses IS NULL THEN
        RETURN;
    END IF;
    addresses := addresses[1:coalesce(array_position(needs_slot, true, free + 1) - 1, most)];
    IF any_large AND cardinality(addresses) > free THEN
        addresses := jobyard.fitting_in_memory(addresses, free);
    END IF;
    IF any_keyed THEN
        allowed := jobyard.apply_key_limits(addresses, from_queue, known_types, forbidden);
        IF cardinality(allowed) < cardinality(addresses) THEN
            RETURN NEXT;
        END IF;
        addresses := allowed;
    END IF;
    IF limited THEN
        PERFORM jobyard.use_rate('queue', from_queue, addresses, rate_window);
    END IF;

    RETURN QUERY
    UPDATE jobyard.live_job j
    SET state = 'active', worker_id = of_worker, claim = first_claim + n.place - 1, claimed_at = greatest(now, j.run_at),
        attempt = j.attempt + 1, progress = NULL, release = of_release,
        restart_after_crash = coalesce(j.restart_after_crash, CASE WHEN j.type = ANY (no_restart_types) THEN false END)
    FROM unnest(addresses) WITH ORDINALITY n (address, place)
    WHERE j.ctid = n.address
    RETURNING j.claim, j.id, j.type, j.args::text, date_part('epoch', j.claimed_at - j.run_at), j.attempt, j.crashes,
              j.options::text, j.meta::text, j.group_key, j.schedule, j.saved::text, j.workflow_id, j.step,
              -- The end of this attempt may let another job go.
              limited OR j.holds_group OR j.workflow_id IS NOT NULL OR j.limit_key IS NOT NULL,
              j.priority, j.run_at, j.seq, j.tags, j.tenant;
END $$;
