-- Creates a schedule, or updates the one of that name. A pause stays, and so does an operator's rule
-- for as long as the rule in the code is the same. Returns whether the definition is new or different.
CREATE FUNCTION jobyard.save_schedule(d jobyard.schedule_definition) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    now constant timestamptz := jobyard.clock();
    from_code constant jsonb := CASE WHEN d.digest IS NOT NULL THEN d.rule END;
    s jobyard.schedule;
BEGIN
    LOOP
        INSERT INTO jobyard.schedule (
            name, created_at, rule, job, workflow, missed, backfill_window, overlap, expires_after, tags,
            declared_rule, digest, settled_to, look_at)
        VALUES (d.name, now, d.rule, d.job, d.workflow, d.missed, d.backfill_window, d.overlap, d.expires_after, d.tags,
                from_code, d.digest, now, now)
        ON CONFLICT (name) DO NOTHING;
        IF FOUND THEN
            RETURN true;
        END IF;
        SELECT * INTO s FROM jobyard.schedule WHERE name = d.name FOR UPDATE;
        EXIT WHEN FOUND;
    END LOOP;

    UPDATE jobyard.schedule
    SET job = d.job, workflow = d.workflow, missed = d.missed, backfill_window = d.backfill_window, overlap = d.overlap,
        expires_after = d.expires_after, tags = d.tags, declared_rule = from_code, digest = d.digest,
        earlier_digests = (array_remove(array_remove(digest || earlier_digests, d.digest), NULL))[1:20],
        deleted = false, settled_to = CASE WHEN deleted THEN greatest(settled_to, now) ELSE settled_to END
    WHERE name = d.name;
    IF s.deleted OR (s.declared_rule = from_code) IS NOT TRUE THEN
        PERFORM jobyard.reschedule(d.name, d.rule);
    END IF;
    PERFORM jobyard.wake_schedule(d.name);
    RETURN s.deleted OR s.rule || d.rule <> s.rule
        OR (s.job::jsonb, s.workflow::jsonb, s.missed, s.backfill_window, s.overlap, s.expires_after, s.tags)
           IS DISTINCT FROM (d.job::jsonb, d.workflow::jsonb, d.missed, d.backfill_window, d.overlap, d.expires_after, d.tags);
END $$;
