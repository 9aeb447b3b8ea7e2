-- Which of these queues have a job that such a worker could claim, and in how many seconds: 0, or later
-- if the queue's rate is used up. One statement polls them all.
CREATE FUNCTION jobyard.find_work(queues text[], known_types text[], forbidden text[])
RETURNS TABLE (queue text, wait double precision)
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    allowance record;
BEGIN
    FOR queue IN
        SELECT wanted FROM unnest(queues) wanted, LATERAL (
            SELECT FROM jobyard.live_job j
            WHERE j.state = 'available' AND j.queue = wanted AND jobyard.can_take(j, known_types, forbidden)
              AND NOT EXISTS (SELECT FROM jobyard.current_pause WHERE scope = 'queue' AND name = wanted)
              -- A claim would skip a job that a producer holds. Only a row that has ever been locked needs trying.
              AND (j.xmax = '0' OR EXISTS (SELECT FROM jobyard.live_job l WHERE l.ctid = j.ctid FOR KEY SHARE SKIP LOCKED))
            LIMIT 1
        ) job
    LOOP
        SELECT * INTO allowance FROM jobyard.limit_room('queue', queue, NULL);
        wait := CASE WHEN allowance.room = 0 THEN date_part('epoch', allowance.frees_at - jobyard.clock()) ELSE 0 END;
        IF wait IS NOT NULL THEN
            RETURN NEXT;
        END IF;
    END LOOP;
END $$;
