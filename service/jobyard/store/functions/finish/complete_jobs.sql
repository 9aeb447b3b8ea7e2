-- Moves jobs whose handlers succeeded into history, and passes on their groups' turns.
-- The arrays run in parallel; `results`, `trace_ids` and `notes` may be empty. Times are in seconds,
-- `starts` counted from the claim. Returns the claims that the worker no longer held, which change
-- nothing. So repeating a call is harmless.
--
-- The claims may also be those of `other_workers`, if all are HTTP workers: no two of those have the same number.
CREATE FUNCTION jobyard.complete_jobs(
    of_worker bigint, claims bigint[], starts double precision[], durations double precision[],
    results text[], trace_ids text[], notes text[], commits_at_once boolean DEFAULT true,
    other_workers bigint[] DEFAULT '{}')
RETURNS bigint[]
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_nestloop = off SET enable_mergejoin = off
SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    now constant timestamptz := jobyard.clock();
    filling smallint;
    own jsonb;
    workers constant bigint[] := of_worker || other_workers;
    names constant text[] := ARRAY(SELECT (SELECT name FROM jobyard.worker WHERE id = one) FROM unnest(workers) one);
    lowest bigint;
    highest bigint;
    accepted bigint[];
    freed text[];
    limits jobyard.key_result[];
    limited_queues text[];
    steps jobyard.step_change[];
    tenants text[];
BEGIN
    SELECT current_slot, by_type INTO filling, own FROM jobyard.history;
    SELECT min(claim), max(claim) INTO lowest, highest FROM unnest(claims) claim;

    -- A range and a hash join. With "claim = ANY", the planner may read all that the worker has ever claimed
    -- since the last vacuum, and compare each row with the whole array.
    WITH done AS (
        DELETE FROM jobyard.live_job j
        USING unnest(claims, starts, durations, results, trace_ids, notes)
            o (claim, started, duration, result, trace_id, note)
        WHERE j.worker_id = ANY (workers) AND j.claim BETWEEN lowest AND highest AND j.claim = o.claim
        RETURNING j.*, j.claimed_at + o.started * interval '1 second' AS started_at,
                  date_part('epoch', j.claimed_at - j.run_at) + o.started AS wait,
                  o.duration, o.result, o.trace_id, o.note
    ), kept AS (
        INSERT INTO jobyard.finished_job (state, reason, finished_at, slot, started_at, worker, trace_id, result, {{carried}})
        SELECT 'completed', note, started_at + duration * interval '1 second', jobyard.slot_of(type, filling, own),
               started_at, names[array_position(workers, worker_id)], trace_id,
               result::json, {{carried}}
        FROM done
    ), counted AS (
        INSERT INTO jobyard.tally (
            at, queue, type, duration_bucket, wait_bucket, release, completed, timed, duration_seconds, wait_seconds,
            arrived, produced)
        SELECT now, queue, type, jobyard.time_bucket(duration), jobyard.time_bucket(wait), release,
               count(*), count(*), sum(duration), sum(wait),
               count(*) - count(attempts), bool_or(attempts IS NULL AND schedule IS NULL)
        FROM done GROUP BY 2, 3, 4, 5, 6
    )
    SELECT array_agg(claim), array_agg(group_key) FILTER (WHERE holds_group),
           array_agg((limit_key, id, claimed_at, started_at + duration * interval '1 second',
                      (options #>> '{limit,break_after}')::integer, NULL, NULL, NULL, NULL)::jobyard.key_result)
               FILTER (WHERE limit_key IS NOT NULL),
           array_agg(DISTINCT queue) FILTER (WHERE queue = ANY (ARRAY(
               SELECT name FROM jobyard.job_limit WHERE scope = 'queue' AND concurrency IS NOT NULL))),
           array_agg((workflow_id, step, 'completed', result)::jobyard.step_change) FILTER (WHERE workflow_id IS NOT NULL),
           array_agg(tenant) FILTER (WHERE tenant IS NOT NULL)
    INTO accepted, freed, limits, limited_queues, steps, tenants FROM done;

    IF limits IS NOT NULL THEN
        PERFORM jobyard.note_successes(limits);
    END IF;
    IF steps IS NOT NULL THEN
        PERFORM jobyard.note_steps(steps);
    END IF;
    -- The room may be for another worker: this one may be stopping, or not know the type of the next job.
    IF limited_queues IS NOT NULL THEN
        PERFORM jobyard.wake_workers(queue) FROM unnest(limited_queues) queue;
    END IF;
    IF tenants IS NOT NULL THEN
        PERFORM jobyard.wake_for_tenants(tenants);
    END IF;
    -- Passing a turn here saves a round through upkeep, but takes locks that other workers wait for.
    IF freed IS NOT NULL AND commits_at_once THEN
        PERFORM jobyard.pass_turns(freed, holders_deleted => true);
    ELSIF freed IS NOT NULL THEN
        PERFORM jobyard.wake_groups(freed);
    END IF;
    IF cardinality(accepted) = cardinality(claims) THEN
        RETURN '{}';
    END IF;
    RETURN ARRAY(SELECT unnest(claims) EXCEPT SELECT unnest(accepted));
END $$;
