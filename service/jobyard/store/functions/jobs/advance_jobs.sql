-- One round of what time and wake-up rows ask for: expire jobs, release due and woken ones, pass on groups' turns.
-- Returns the seconds until more is due: 0 when a batch was full, NULL when nothing is scheduled.
-- `failed` lists the id, queue, type and last error of each job that failed for good. The rest say whether
-- there are workflows, limits, lapsed leases or deferred enqueues to see to, so that an idle worker need not ask.
CREATE FUNCTION jobyard.advance_jobs(
    to_expire integer DEFAULT 2000, to_release integer DEFAULT 2000, turns integer DEFAULT 2000,
    OUT next_in double precision, OUT moved boolean, OUT failed text[], OUT any_steps boolean, OUT any_limits boolean,
    OUT any_lapsed boolean, OUT any_deferred boolean)
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    now constant timestamptz := jobyard.clock();
    untried uuid[];
    tried uuid[];
    expired integer;
    released integer;
    queues text[];
    due_groups text[];
    woken_groups text[];
    waits record;
BEGIN
    -- A job that has run has now failed for good, even if it only snoozed or was interrupted, which refunds the
    -- attempt. One that never got its chance just lapses.
    SELECT count(*), array_agg(id) FILTER (WHERE NOT ran), array_agg(id) FILTER (WHERE ran),
           array_agg(ARRAY[id::text, queue, type, jsonb_path_query_array(attempts, '$[*].error') ->> -1]) FILTER (WHERE ran)
    INTO expired, untried, tried, failed
    FROM (
        SELECT id, queue, type, attempts, attempt + crashes > 0 OR attempts IS NOT NULL AS ran FROM jobyard.live_job
        WHERE expires_at <= now AND finished_at IS NULL AND worker_id IS NULL
        ORDER BY expires_at LIMIT to_expire FOR UPDATE SKIP LOCKED
    ) overdue;
    IF expired > 0 THEN
        PERFORM jobyard.archive_jobs(untried, 'discarded', 'expired'), jobyard.bury_jobs(tried, 'expired');
        PERFORM jobyard.keep_one_dead_letter(run)
        FROM unnest(ARRAY(SELECT id FROM jobyard.live_job WHERE id = ANY (tried) AND schedule IS NOT NULL)) run;
    END IF;

    WITH due AS (
        UPDATE jobyard.live_job
        SET state = CASE WHEN group_key IS NOT NULL AND NOT holds_group THEN 'pending' ELSE 'available' END
        WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM jobyard.live_job WHERE state IN ('scheduled', 'retryable') AND run_at <= now
            ORDER BY run_at LIMIT to_release FOR UPDATE SKIP LOCKED))
        RETURNING state, queue, group_key
    )
    SELECT count(*), array_agg(DISTINCT queue) FILTER (WHERE state = 'available'),
           array_agg(group_key) FILTER (WHERE state = 'pending')
    INTO released, queues, due_groups FROM due;
    PERFORM jobyard.wake_workers(queue) FROM unnest(queues) queue;

    SELECT * INTO waits FROM jobyard.advance_waits(to_release);

    WITH taken AS (
        DELETE FROM jobyard.group_wakeup
        WHERE id = ANY (ARRAY(SELECT id FROM jobyard.group_wakeup ORDER BY id LIMIT turns FOR UPDATE SKIP LOCKED))
        RETURNING group_key
    )
    SELECT array_agg(group_key) INTO woken_groups FROM taken;
    IF due_groups IS NOT NULL OR woken_groups IS NOT NULL THEN
        PERFORM jobyard.pass_turns(due_groups || woken_groups);
    END IF;

    moved := released > 0 OR waits.moved;
    IF woken_groups IS NOT NULL AND NOT moved THEN
        -- A group whose head a producer holds has only been put off again.
        moved := NOT woken_groups <@ ARRAY(
            SELECT group_key FROM (SELECT group_key, xmin AS author FROM jobyard.group_wakeup ORDER BY id DESC LIMIT 100) w
            WHERE author = pg_current_xact_id()::xid);
    END IF;
    any_steps := (SELECT true FROM jobyard.step_event ORDER BY workflow_id DESC, id DESC LIMIT 1) IS NOT NULL;
    any_limits := (SELECT true FROM jobyard.limit_wakeup ORDER BY look_at DESC LIMIT 1) IS NOT NULL;
    any_lapsed := EXISTS (SELECT FROM jobyard.lapsed_leases());
    any_deferred := (SELECT true FROM jobyard.deferred_enqueue ORDER BY id DESC LIMIT 1) IS NOT NULL;
    IF expired = nullif(to_expire, 0) OR released = nullif(to_release, 0) OR cardinality(woken_groups) = turns THEN
        next_in := 0;
    ELSE
        SELECT date_part('epoch', run_at - now) INTO next_in FROM jobyard.live_job
        WHERE state IN ('scheduled', 'retryable') AND run_at > now ORDER BY run_at LIMIT 1;
        next_in := least(next_in, waits.next_in);
    END IF;
END $$;
