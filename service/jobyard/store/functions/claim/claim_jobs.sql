-- Claims up to `most` jobs of one queue, best first, numbering them from `first_claim`.
-- A row of NULLs says that limits refused some of the jobs, so a short claim does not mean an empty queue.
--
-- While a tenant has a job ready, take_turns picks the jobs, from `turns` and `marks`. Each row's `turn` then says
-- where the round stands after it.
--
-- Otherwise the scan resumes after the given key, and so does not wade through the dead index entries that an
-- old snapshot keeps alive.
--
-- Only the first `free` jobs start at once. A job under a limit, or one that must not restart after a crash,
-- is never claimed beyond those, and what follows it waits too, or it would starve.
--
-- For an HTTP worker, each job gets a lease: its own, or else `lease_for` seconds.
--
-- The settings pin the plan, here and in the other hot functions: statistics that date from an empty
-- table would otherwise choose a scan of the whole table, and keep it while the table grows.
CREATE FUNCTION jobyard.claim_jobs(
    of_worker bigint, first_claim bigint, from_queue text, known_types text[], no_restart_types text[], forbidden text[],
    free integer, most integer, after_priority smallint, after_run_at timestamptz, after_seq bigint,
    above_priority smallint DEFAULT -101, turns jsonb DEFAULT NULL, marks jsonb DEFAULT NULL,
    lease_for double precision DEFAULT NULL)
RETURNS TABLE (
    claim bigint, id uuid, type text, args text, waited double precision, attempt integer, crashes integer,
    options text, meta text, group_key text, schedule text, saved text, workflow_id uuid, step integer,
    wakes boolean, priority smallint, run_at timestamptz, seq bigint, tags text[], tenant text, has_run boolean,
    turn bigint[])
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
DECLARE
    now constant timestamptz := jobyard.clock();
    of_release text;
    limit_seen text;
    limited_queue boolean;
    rate_window interval;
    addresses tid[];
    needs_slot boolean[];
    any_keyed boolean;
    any_large boolean;
    picked jobyard.turn[];
    limited_tenants text[];
    wanted integer;
BEGIN
    PERFORM pg_advisory_xact_lock_shared(of_worker);  -- for end_stuck_claims to find
    SELECT release, queue_limit, queue_limit IS NOT NULL INTO of_release, limit_seen, limited_queue
    FROM jobyard.terms_of_claim(of_worker, from_queue);
    IF NOT FOUND THEN
        RETURN;
    ELSIF limited_queue THEN
        PERFORM jobyard.lock_limits('queue', ARRAY[from_queue]);
        SELECT least(free, room), per INTO most, rate_window FROM jobyard.limit_room('queue', from_queue, NULL);
    END IF;

    IF EXISTS (SELECT FROM jobyard.has_tenants(from_queue)) THEN
        picked := jobyard.take_turns(from_queue, NULL, known_types, forbidden, most, above_priority, turns, marks);
        SELECT array_agg(p.address),
               array_agg(p.limited OR limit_key IS NOT NULL OR NOT coalesce(restart_after_crash, type <> ALL (no_restart_types))),
               bool_or(limit_key IS NOT NULL),
               bool_or(jobyard.may_be_large(args) OR jobyard.may_be_large(meta) OR jobyard.may_be_large(saved)),
               array_agg(tenant) FILTER (WHERE p.limited AND p.ordinality <= free)
        INTO addresses, needs_slot, any_keyed, any_large, limited_tenants
        FROM unnest(picked) WITH ORDINALITY p, LATERAL (SELECT * FROM jobyard.live_job WHERE ctid = p.address LIMIT 1) j;
    ELSE
        SELECT array_agg(address), array_agg(keyed OR NOT restarts), bool_or(keyed), bool_or(large)
        INTO addresses, needs_slot, any_keyed, any_large
        FROM (
            SELECT ctid AS address, limit_key IS NOT NULL AS keyed,
                   jobyard.may_be_large(args) OR jobyard.may_be_large(meta) OR jobyard.may_be_large(saved) AS large,
                   coalesce(restart_after_crash, type <> ALL (no_restart_types)) AS restarts
            FROM jobyard.live_job j
            WHERE state = 'available' AND queue = from_queue AND tenant IS NULL
              AND (-priority, run_at, seq) > (-after_priority, coalesce(after_run_at, '-infinity'), after_seq)
              AND -priority < -above_priority
              AND jobyard.can_take(j, known_types, forbidden) AND (expires_at IS NULL OR expires_at > now)
            ORDER BY -priority, run_at, seq
            LIMIT most
            FOR UPDATE SKIP LOCKED
        ) locked;
    END IF;
    IF addresses IS NULL THEN
        RETURN;
    END IF;
    -- These jobs may have been enqueued just now, by somebody who had first paused or limited the queue.
    PERFORM FROM jobyard.terms_of_claim(of_worker, from_queue) WHERE queue_limit IS NOT DISTINCT FROM limit_seen;
    IF NOT FOUND THEN
        RETURN NEXT;
        RETURN;
    END IF;
    addresses := addresses[1:coalesce(array_position(needs_slot, true, free + 1) - 1, most)];
    IF any_large AND cardinality(addresses) > free THEN
        addresses := jobyard.fitting_in_memory(addresses, free);
    END IF;
    wanted := cardinality(addresses);
    IF limited_tenants IS NOT NULL THEN
        addresses := jobyard.apply_tenant_limits(addresses, limited_tenants);
    END IF;
    IF any_keyed THEN
        addresses := jobyard.apply_key_limits(addresses, from_queue, known_types, forbidden);
    END IF;
    IF cardinality(addresses) < wanted THEN
        RETURN NEXT;
    END IF;
    IF limited_tenants IS NOT NULL THEN
        PERFORM jobyard.use_rate('tenant', l.name, ARRAY(
            SELECT ctid FROM jobyard.live_job WHERE ctid = ANY (addresses) AND coalesce(tenant, '') = l.name
        ), l.per * interval '1 second')
        FROM jobyard.limits_of_tenants(limited_tenants) l WHERE l.rate IS NOT NULL;
    END IF;
    IF picked IS NOT NULL AND cardinality(addresses) < wanted THEN
        picked := ARRAY(SELECT p FROM unnest(picked) p WHERE p.address = ANY (addresses));
    END IF;
    IF limited_queue THEN
        PERFORM jobyard.use_rate('queue', from_queue, addresses, rate_window);
    END IF;

    RETURN QUERY
    UPDATE jobyard.live_job j
    SET state = 'active', worker_id = of_worker, claim = first_claim + n.ordinality - 1, claimed_at = greatest(now, j.run_at),
        attempt = j.attempt + 1, progress = NULL, release = of_release,
        restart_after_crash = coalesce(j.restart_after_crash, CASE WHEN j.type = ANY (no_restart_types) THEN false END),
        lease = CASE WHEN lease_for IS NOT NULL THEN jobyard.lease_length(j.options, lease_for) END,
        lease_until = CASE WHEN lease_for IS NOT NULL THEN
            jobyard.lease_end(greatest(now, j.run_at), j.options, jobyard.lease_length(j.options, lease_for)) END
    FROM unnest(addresses, picked) WITH ORDINALITY n (claimed)
    WHERE j.ctid = n.claimed
    RETURNING j.claim, j.id, j.type, j.args::text, date_part('epoch', j.claimed_at - j.run_at), j.attempt, j.crashes,
              j.options::text, j.meta::text, j.group_key, j.schedule, j.saved::text, j.workflow_id, j.step,
              -- The end of this attempt may let another job go.
              limited_queue OR j.holds_group OR j.workflow_id IS NOT NULL OR j.limit_key IS NOT NULL OR n.limited IS TRUE,
              j.priority, j.run_at, j.seq, j.tags, j.tenant, j.attempts IS NOT NULL,
              CASE WHEN n.round IS NOT NULL THEN ARRAY[n.round, n.spot, n.remaining] END;
END $$;
