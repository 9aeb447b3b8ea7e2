-- For each of these queues that is not paused: in how many seconds such a worker could claim a job. That is 0, or
-- later if a rate is used up, or NULL if there is none. One statement polls them all.
--
-- The other columns are about jobs with no tenant, for worker/floor.py. `priority`, `run_at` and `seq` are those of the
-- first that the worker could take, and `passed` is how many index entries were read to learn that. Where a queue has a
-- time in `floors`, jobs that were due before it are left out. That takes an index descent for each possible priority,
-- so unless the queue is in `at_every_priority`, it is done only at the usual one, 0.
--
-- Jobs that have just come out of a key's line are found below the floor too, by upkeep's list of them. If the first is
-- one of those, `listed` says how many there are, so that a claim need not read on through the dead entries of the line.
-- `keyed` says that the job would be listed if it had to wait.
CREATE FUNCTION jobyard.find_work(
    queues text[], known_types text[], forbidden text[], floors timestamptz[] DEFAULT NULL,
    at_every_priority text[] DEFAULT '{}')
RETURNS TABLE (
    queue text, wait double precision, priority smallint, run_at timestamptz, seq bigint, keyed boolean, listed bigint,
    passed bigint, looked_at timestamptz)
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    ready_index constant regclass := to_regclass('jobyard.live_job_ready');
    of_queue text;
    since timestamptz;
    bounds integer[];
    front record;
    allowance record;
BEGIN
    looked_at := jobyard.clock();
    FOR of_queue, since IN
        SELECT * FROM unnest(queues, floors) w (wanted, floor)
        WHERE NOT EXISTS (SELECT FROM jobyard.current_pause WHERE scope = 'queue' AND name = wanted)
    LOOP
        queue := of_queue;
        bounds := CASE WHEN since IS NULL THEN '{-100, 101}' ELSE '{-100, 0, 1, 101}' END;
        IF since IS NOT NULL AND of_queue = ANY (at_every_priority) THEN
            bounds := ARRAY(SELECT generate_series(-100, 101));
        END IF;
        passed := pg_stat_get_xact_tuples_returned(ready_index);
        SELECT job.* INTO priority, run_at, seq, keyed
        FROM unnest(trim_array(bounds, 1), bounds[2:]) r (level, next_level), LATERAL (
            SELECT j.priority, j.run_at, j.seq, j.limit_key IS NOT NULL AND NOT j.holds_group
            FROM jobyard.live_job j
            WHERE j.state = 'available' AND j.queue = of_queue AND j.tenant IS NULL
              AND (-j.priority, j.run_at) >= (level::smallint, coalesce(since, '-infinity')) AND -j.priority < next_level
              AND jobyard.can_take(j, known_types, forbidden)
              -- A claim would skip a job that a producer holds. Only a row that has ever been locked needs trying.
              AND (j.xmax = '0' OR EXISTS (SELECT FROM jobyard.live_job l WHERE l.ctid = j.ctid FOR KEY SHARE SKIP LOCKED))
            ORDER BY -j.priority, j.run_at, j.seq LIMIT 1
        ) job LIMIT 1;
        passed := coalesce(pg_stat_get_xact_tuples_returned(ready_index) - passed, 0);

        listed := 0;
        IF since IS NOT NULL THEN
            SELECT j.*, count(*) OVER (PARTITION BY j.priority) AS jobs INTO front
            FROM jobyard.limit_wakeup w, unnest(w.released) one, LATERAL (
                SELECT l.priority, l.run_at, l.seq FROM jobyard.live_job l
                WHERE l.id = one AND (l.state, l.queue, l.tenant) IS NOT DISTINCT FROM ('available', of_queue, NULL)
                  AND jobyard.can_take(l, known_types, forbidden) LIMIT 1 FOR KEY SHARE SKIP LOCKED) j
            WHERE w.look_at BETWEEN looked_at - interval '250 milliseconds' AND looked_at + interval '50 milliseconds'
            ORDER BY -j.priority, j.run_at, j.seq LIMIT 1;
            IF FOUND AND ((-front.priority, front.run_at, front.seq) > (-priority, run_at, seq)) IS NOT TRUE THEN
                SELECT front.priority, front.run_at, front.seq, true, front.jobs INTO priority, run_at, seq, keyed, listed;
            END IF;
        END IF;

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
