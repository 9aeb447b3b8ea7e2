-- Which of these queues have a job that such a worker could claim, and in how many seconds: 0, or later
-- if a rate is used up. One statement polls them all.
CREATE FUNCTION jobyard.find_work(queues text[], known_types text[], forbidden text[])
RETURNS TABLE (queue text, wait double precision)
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    allowance record;
BEGIN
    FOR queue, wait IN
        SELECT wanted, coalesce(
            (SELECT 0 FROM jobyard.live_job j
             WHERE j.state = 'available' AND j.queue = wanted AND j.tenant IS NULL AND jobyard.can_take(j, known_types, forbidden)
               -- A claim would skip a job that a producer holds. Only a row that has ever been locked needs trying.
               AND (j.xmax = '0' OR EXISTS (SELECT FROM jobyard.live_job l WHERE l.ctid = j.ctid FOR KEY SHARE SKIP LOCKED))
             LIMIT 1),
            (SELECT jobyard.next_turn_in(wanted, known_types, forbidden) FROM jobyard.has_tenants(wanted)))
        FROM unnest(queues) wanted
        WHERE NOT EXISTS (SELECT FROM jobyard.current_pause WHERE scope = 'queue' AND name = wanted)
    LOOP
        CONTINUE WHEN wait IS NULL;
        SELECT * INTO allowance FROM jobyard.limit_room('queue', queue, NULL);
        CONTINUE WHEN allowance.room = 0 AND allowance.frees_at IS NULL;
        wait := greatest(wait, date_part('epoch', allowance.frees_at - jobyard.clock()));
        RETURN NEXT;
    END LOOP;
END $$;
