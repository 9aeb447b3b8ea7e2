-- Pauses a queue, a key or a tenant, whether or not it has been used, for so many seconds or, with NULL, until it is
-- resumed. A pause that is in force can get longer or get another reason, but never shorter: whoever set it counts on it.
-- One that has changed since it was `seen` stays as it is.
-- The outcome is 'paused', 'changed', 'unchanged' or 'stale'. `lasts` is the seconds left, if the pause has an end.
CREATE FUNCTION jobyard.start_pause(
    of_scope text, of_name text, seconds double precision, actor text, why text, seen timestamptz,
    OUT outcome text, OUT lasts double precision)
LANGUAGE plpgsql AS $$
DECLARE
    now constant timestamptz := jobyard.clock();
    length constant interval := seconds * interval '1 second';
    -- The second click of a double click would add this much at most.
    trifle constant interval := least(length / 100, interval '5 seconds');
    p jobyard.pause;
BEGIN
    IF of_scope = 'queue' THEN
        INSERT INTO jobyard.queue (name) VALUES (of_name) ON CONFLICT (name) DO NOTHING;
    END IF;
    -- If this changes no row, it still locks the one that is there.
    INSERT INTO jobyard.pause AS was VALUES (of_scope, of_name, now, now + length, now, actor, why)
    ON CONFLICT (scope, name) DO UPDATE
    SET paused_at = now, paused_until = now + length, changed_at = now, paused_by = actor, reason = why, job_id = NULL
    WHERE was.paused_until <= now;
    outcome := CASE WHEN FOUND THEN 'paused' ELSE 'unchanged' END;
    SELECT * INTO p FROM jobyard.pause WHERE scope = of_scope AND name = of_name;

    IF outcome = 'paused' THEN
        NULL;
    ELSIF p.changed_at > seen THEN
        outcome := 'stale';
    ELSIF coalesce(now + length - trifle, 'infinity') > p.paused_until OR (why IS NOT NULL AND why IS DISTINCT FROM p.reason)
          OR p.job_id IS NOT NULL THEN
        outcome := 'changed';
        -- A handler's pause becomes the operator's.
        p.reason := CASE WHEN p.job_id IS NULL THEN p.reason END;
        UPDATE jobyard.pause
        SET paused_until = CASE WHEN now + length IS NOT NULL AND paused_until IS NOT NULL THEN greatest(paused_until, now + length) END,
            changed_at = now, reason = coalesce(why, p.reason), job_id = NULL,
            -- A reason keeps the name of whoever gave it.
            paused_by = CASE WHEN why IS NULL AND p.reason IS NOT NULL THEN paused_by ELSE actor END
        WHERE scope = of_scope AND name = of_name RETURNING * INTO p;
    END IF;
    lasts := date_part('epoch', p.paused_until - now);
    IF outcome IN ('paused', 'changed') THEN
        PERFORM jobyard.announce_control(of_scope, of_name);
    END IF;
END $$;
