-- Writes what the handlers of one worker have reached: a JSON list of entries, and the claim of each. Repeating a call
-- is harmless. It waits for no job, so that one job cannot hold up the others.
--
-- A run that is kept gets no row. Any other entry gets one, by its place from 1, whose state is that of its checkpoint,
-- or 'busy' if it must be sent again, or 'lost' if the worker no longer holds the job.
CREATE FUNCTION jobyard.write_checkpoints(of_worker bigint, claims bigint[], entries json)
RETURNS TABLE (place bigint, state text, value json, secrets json, acted_on boolean, age double precision, remaining double precision)
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    now constant timestamptz := jobyard.clock();
    reached constant jobyard.entry[] := ARRAY(SELECT e FROM json_populate_recordset(NULL::jobyard.entry, entries) e);
    -- The lock is the fence: whoever ends the attempt either comes after this, or leaves no row to lock.
    ids constant uuid[] := ARRAY(
        SELECT (SELECT j.id FROM jobyard.live_job j WHERE j.worker_id = of_worker AND j.claim = c.claim FOR SHARE SKIP LOCKED)
        FROM unnest(claims) WITH ORDINALITY c (claim) ORDER BY c.ordinality);
    other record;
    c jobyard.checkpoint;
BEGIN
    PERFORM jobyard.add_runs(array_agg(e.id), array_agg(reached[e.ordinality]), 'completed')
    FROM unnest(ids, reached) WITH ORDINALITY e (id) WHERE e.kind = 'run' AND e.id IS NOT NULL;

    FOR other IN
        SELECT e.id, e.ordinality FROM unnest(ids, reached) WITH ORDINALITY e (id) WHERE e.kind <> 'run' OR e.id IS NULL
    LOOP
        place := other.ordinality;
        c := NULL;
        IF other.id IS NOT NULL THEN
            c := jobyard.reach_wait(other.id, reached[place]);
            state := coalesce(c.state, 'waiting');
        ELSE
            state := coalesce((SELECT 'busy' FROM jobyard.live_job j WHERE j.worker_id = of_worker AND j.claim = claims[place]), 'lost');
        END IF;
        value := c.value;
        secrets := c.secrets;
        acted_on := c.acted_on IS TRUE;
        age := date_part('epoch', now - c.started_at);
        remaining := date_part('epoch', c.until - now);
        RETURN NEXT;
    END LOOP;
END $$;
