-- Turns the ring of history partitions. Each takes an eighth of the retention period, so a finished job
-- is kept for that period and at most an eighth longer. Returns whether prune_types or prune_checkpoints may have work.
CREATE FUNCTION jobyard.prune_history() RETURNS boolean
LANGUAGE plpgsql SET lock_timeout = '50ms' SET jit = off AS $$
DECLARE
    now constant timestamptz := jobyard.clock();
    ring jobyard.history;
    other smallint;
    newest timestamptz := now;
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtext('jobyard.prune_history'), 0) THEN
        RETURN false;
    END IF;
    SELECT * INTO ring FROM jobyard.history;

    SELECT min(slot) INTO other FROM jobyard.history_slot WHERE newest_at IS NULL AND slot <> ring.current_slot;
    IF other IS NOT NULL AND ring.opened_at <= now - ring.retention / 8 THEN
        -- After a time with no work, the slot is as old as its last job. Every job that enters history is counted,
        -- so the counts say when that was, once the jobs that are finishing now have committed. Each of those has
        -- read the table that is locked here.
        IF NOT EXISTS (SELECT FROM jobyard.tally WHERE at > now - interval '1 minute') THEN
            BEGIN
                LOCK TABLE jobyard.history;
                newest := least(now, greatest(
                    ring.opened_at,
                    (SELECT max(at) FROM jobyard.tally),
                    (SELECT min((SELECT max(at) FROM jobyard.rollup WHERE step = length) + length)
                     FROM unnest('{1 minute, 2 hours}'::interval[]) length)));
            EXCEPTION WHEN lock_not_available THEN
                NULL;
            END;
        END IF;
        UPDATE jobyard.history_slot SET newest_at = newest WHERE slot = ring.current_slot;
        UPDATE jobyard.history SET current_slot = other, opened_at = now;
    END IF;

    -- Jobs that are to be kept longer must be out of the ring first.
    FOR other IN SELECT slot FROM jobyard.history_slot WHERE newest_at < now - ring.retention AND ring.moved_to IS NULL LOOP
        BEGIN
            IF NOT jobyard.sweep_slot(other, 100) THEN
                RETURN true;
            END IF;
            EXECUTE format('TRUNCATE jobyard.finished_job_%1$s, jobyard.job_log_%1$s', other);
            UPDATE jobyard.history_slot SET newest_at = NULL, swept_to = NULL WHERE slot = other;
        EXCEPTION WHEN lock_not_available THEN
            -- A backup or a report is reading it. Waiting would hold up every later reader.
            EXIT;
        END;
    END LOOP;
    RETURN ring.moved_to IS NOT NULL OR (SELECT min(type) FROM jobyard.finished_job_10) IS NOT NULL;
END $$;
