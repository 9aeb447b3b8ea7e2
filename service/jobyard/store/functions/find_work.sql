-- Which of these queues have a job that a worker of these types could claim. One statement polls them all.
CREATE OR REPLACE FUNCTION jobyard.find_work(queues text[], known_types text[]) RETURNS SETOF text
LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT wanted FROM unnest(queues) wanted, LATERAL (
        SELECT FROM jobyard.live_job j
        WHERE j.state = 'available' AND j.queue = wanted AND j.type = ANY (known_types)
          AND NOT EXISTS (SELECT FROM jobyard.queue q WHERE q.name = wanted AND q.paused_at IS NOT NULL)
        LIMIT 1
    ) job;
END $$;
