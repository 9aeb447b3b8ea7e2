-- Marks the checkpoints for which a job is suspended. Returns its waits_for, or NULL if it can go on at once.
--
-- The caller has locked the job, as advance_waits does for its look. So whatever ends a wait has either committed before
-- the look here, or brings a wake-up row that is looked at after this transaction.
CREATE FUNCTION jobyard.suspend_job(of_job uuid, names text[]) RETURNS text
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    kinds text[];
    first_due timestamptz;
BEGIN
    PERFORM jobyard.stop_awaiting(ARRAY[of_job]);
    -- Whoever has locked a checkpoint is ending it.
    WITH marked AS (
        UPDATE jobyard.checkpoint SET awaited = true
        WHERE ctid = ANY (ARRAY(
            SELECT (SELECT ctid FROM jobyard.checkpoint WHERE job_id = of_job AND name = wanted FOR UPDATE SKIP LOCKED)
            FROM unnest(names) wanted))
        RETURNING kind, until
    )
    SELECT coalesce(array_agg(kind), '{}'), min(until) INTO kinds, first_due FROM marked;
    IF cardinality(kinds) < cardinality(names) OR jobyard.can_go_on(of_job) THEN
        PERFORM jobyard.stop_awaiting(ARRAY[of_job]);
        RETURN NULL;
    END IF;
    PERFORM jobyard.wake_for_job('scheduled', NULL, NULL, first_due);
    RETURN CASE WHEN 'join' = ANY (kinds) THEN 'join' WHEN 'receive' = ANY (kinds) THEN 'message' ELSE 'sleep' END;
END $$;
