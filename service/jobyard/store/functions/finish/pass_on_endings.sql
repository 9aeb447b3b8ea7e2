-- For settle_attempts: tells whatever depends on the jobs of these attempts, once they are recorded.
CREATE FUNCTION jobyard.pass_on_endings(endings jobyard.ending[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    kind record;
    tenants text[];
    keyed jobyard.ending[];
    successes jobyard.key_result[];
BEGIN
    FOR kind IN
        SELECT next_state, queue, array_agg(id) AS ids, min(due) AS due,
               array_agg(tenant) FILTER (WHERE tenant IS NOT NULL) AS tenants, bool_or(limit_key IS NOT NULL) AS keyed
        FROM unnest(endings) GROUP BY 1, 2
    LOOP
        IF kind.next_state = 'cancelled' THEN
            PERFORM jobyard.archive_jobs(kind.ids, 'cancelled', NULL);
        ELSIF kind.next_state = 'discarded' THEN
            PERFORM jobyard.note_dead_letters(kind.ids);
        ELSIF kind.next_state <> 'pending' THEN
            PERFORM jobyard.wake_for_job(kind.next_state, kind.queue, NULL, kind.due);
        END IF;
        PERFORM jobyard.wake_workers(kind.queue) FROM jobyard.job_limit
        WHERE scope = 'queue' AND name = kind.queue AND concurrency IS NOT NULL;
        tenants := tenants || kind.tenants;
        IF kind.keyed AND keyed IS NULL THEN
            keyed := ARRAY(SELECT e FROM unnest(endings) e WHERE limit_key IS NOT NULL);
        END IF;
    END LOOP;
    IF tenants IS NOT NULL THEN
        PERFORM jobyard.wake_for_tenants(tenants);
    END IF;
    IF keyed IS NULL THEN
        RETURN;
    END IF;

    SELECT array_agg((limit_key, id, claimed_at, ended, break_after, NULL, NULL, NULL, NULL)::jobyard.key_result)
    INTO successes FROM unnest(keyed) WHERE CASE WHEN outcome = 'waited' THEN jobyard.kept_work_since(id, claimed_at) END;
    IF successes IS NOT NULL THEN
        PERFORM jobyard.note_successes(successes);
    END IF;
    PERFORM jobyard.wake_limits(ARRAY(SELECT limit_key FROM unnest(keyed) EXCEPT SELECT key FROM unnest(successes)));
    PERFORM jobyard.apply_key_results(results) FROM (
        SELECT array_agg((
            limit_key, id, claimed_at, ended, break_after, in_brief, pause_key_for, type, snooze_reason)::jobyard.key_result)
        FROM unnest(keyed)
        -- These two reasons say that the fault is the job's own, and nothing of what its key stands for.
        WHERE (in_brief IS NOT NULL AND coalesce(reason, '') NOT IN ('discarded', 'bad_arguments'))
           OR (outcome = 'snoozed' AND pause_key_for IS NOT NULL)
    ) bearing (results) WHERE results IS NOT NULL;
END $$;
