-- For each of these queues that is not paused: in how many seconds such a worker could claim a job. That is 0, or
-- later if a rate is used up, or NULL if there is none. One statement polls them all.
--
-- The other columns are about jobs with no tenant, for worker/floor.py. `priority` and `run_at` are those of the first
-- that the worker could take, and `passed` is how many index entries were read to learn that. Where a queue has a time
-- in `floors`, jobs that were due before it are left out. That look costs one index descent for each possible priority.
CREATE FUNCTION jobyard.find_work(queues text[], known_types text[], forbidden text[], floors timestamptz[] DEFAULT NULL)
RETURNS TABLE (
    queue text, wait double precision, priority smallint, run_at timestamptz, passed bigint, looked_at timestamptz)
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    ready_index constant regclass := to_regclass('jobyard.live_job_ready');
    of_queue text;
    since timestamptz;
    span integer;
    allowance record;
BEGIN
    looked_at := jobyard.clock();
    FOR of_queue, since IN
        SELECT * FROM unnest(queues, floors) w (wanted, floor)
        WHERE NOT EXISTS (SELECT FROM jobyard.current_pause WHERE scope = 'queue' AND name = wanted)
    LOOP
        queue := of_queue;
        span := CASE WHEN since IS NULL THEN 201 ELSE 1 END;
        passed := pg_stat_get_xact_tuples_returned(ready_index);
        SELECT job.* INTO priority, run_at FROM generate_series(-100, 100, span) level, LATERAL (
            SELECT j.priority, j.run_at FROM jobyard.live_job j
            WHERE j.state = 'available' AND j.queue = of_queue AND j.tenant IS NULL
              AND (-j.priority, j.run_at) >= (level::smallint, coalesce(since, '-infinity')) AND -j.priority < level + span
              AND jobyard.can_take(j, known_types, forbidden)
              -- A claim would skip a job that a producer holds. Only a row that has ever been locked needs trying.
              AND (j.xmax = '0' OR EXISTS (SELECT FROM jobyard.live_job l WHERE l.ctid = j.ctid FOR KEY SHARE SKIP LOCKED))
            ORDER BY -j.priority, j.run_at LIMIT 1
        ) job LIMIT 1;
        passed := coalesce(pg_stat_get_xact_tuples_returned(ready_index) - passed, 0);

        wait := 0;
        IF priority IS NULL THEN
            wait := (SELECT jobyard.next_turn_in(queue, known_types, forbidden) FROM jobyard.has_tenants(queue));
        END IF;
        IF wait IS NOT NULL THEN
            SELECT * INTO allowance FROM jobyard.limit_room('queue', queue, NULL);
            wait := CASE WHEN allowance.room IS DISTINCT FROM 0 OR allowance.frees_at IS NOT NULL
                         THEN greatest(wait, date_part('epoch', allowance.frees_at - looked_at)) END;
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;
