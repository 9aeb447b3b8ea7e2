-- How many jobs are in the view ended_wait, and since when the oldest has been.
CREATE FUNCTION jobyard.count_ended_waits() RETURNS TABLE (queue text, type text, jobs bigint, oldest timestamptz)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN QUERY
    SELECT j.queue, j.type, count(*), min(e.ended_at)
    FROM jobyard.ended_wait e,
         LATERAL (SELECT l.queue, l.type FROM jobyard.live_job l
                  WHERE l.id = e.job_id AND l.waits_for IN ('message', 'sleep', 'join') LIMIT 1) j
    GROUP BY 1, 2;
END $$;
