-- Looks at up to `most` jobs with wake-up rows and as many whose waits are due, and releases those that can go on.
-- Returns whether it released any, and the seconds until there is more to do, or NULL.
CREATE FUNCTION jobyard.advance_waits(most integer, OUT moved boolean, OUT next_in double precision)
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    now constant timestamptz := jobyard.clock();
    due constant uuid[] := ARRAY(SELECT job_id FROM jobyard.checkpoint WHERE awaited AND until <= now ORDER BY until LIMIT most);
    woken uuid[];
    locked uuid[];
    waiting uuid[];
    missed uuid[];
    busy uuid[];
    ready uuid[];
    queues text[];
BEGIN
    WITH taken AS (
        DELETE FROM jobyard.job_wakeup
        WHERE id = ANY (ARRAY(SELECT id FROM jobyard.job_wakeup ORDER BY id LIMIT most FOR UPDATE SKIP LOCKED))
        RETURNING job_id
    )
    SELECT coalesce(array_agg(job_id), '{}') INTO woken FROM taken;

    IF woken <> '{}' OR due <> '{}' THEN
        -- A running job is locked too: it may be on the point of being suspended.
        SELECT array_agg(id), array_agg(id) FILTER (WHERE waits_for IN ('message', 'sleep', 'join')) INTO locked, waiting
        FROM (SELECT id, waits_for FROM jobyard.live_job WHERE id = ANY (woken || due) FOR UPDATE SKIP LOCKED) j;
        ready := ARRAY(SELECT id FROM unnest(waiting) id WHERE jobyard.can_go_on(id));
        WITH released AS (
            UPDATE jobyard.live_job SET waits_for = NULL, run_at = now, state = 'available'
            WHERE id = ANY (ready) RETURNING queue
        )
        SELECT array_agg(DISTINCT queue) INTO queues FROM released;
        PERFORM jobyard.wake_workers(queue) FROM unnest(queues) queue;

        -- Marks also go from jobs that were cancelled or have expired. One that has left the table is not locked, and may
        -- be retried meanwhile, so it gets another look, as does a job that somebody else has locked.
        missed := ARRAY(SELECT unnest(woken || due) EXCEPT SELECT unnest(locked));
        busy := ARRAY(SELECT id FROM jobyard.live_job WHERE id = ANY (missed));
        PERFORM jobyard.stop_awaiting(ready || ARRAY(SELECT unnest(due) EXCEPT SELECT unnest(waiting || busy)));
        -- A message can commit after its job has been deleted.
        DELETE FROM jobyard.message WHERE job_id = ANY (ARRAY(
            SELECT job FROM unnest(missed) job WHERE (SELECT true FROM jobyard.any_job WHERE id = job LIMIT 1) IS NULL));
        INSERT INTO jobyard.job_wakeup (job_id)
        (SELECT unnest(woken) INTERSECT SELECT unnest(busy))
        UNION ALL (SELECT unnest(due) INTERSECT SELECT unnest(missed) EXCEPT SELECT unnest(busy));
    END IF;

    moved := queues IS NOT NULL;
    IF most IN (cardinality(woken), cardinality(due)) AND cardinality(busy) * 2 < most THEN  -- a full batch that got on
        next_in := 0;
    ELSE
        next_in := least(
            CASE WHEN busy <> '{}' THEN 0.02 END,
            (SELECT date_part('epoch', until - now) FROM jobyard.checkpoint WHERE awaited AND until > now ORDER BY until LIMIT 1));
    END IF;
END $$;
