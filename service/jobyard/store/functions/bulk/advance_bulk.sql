-- Takes a bulk action one step on. Returns the seconds until the next step, or NULL once it has ended.
-- Progress commits with the batch, so any number of callers may drive it, and any of them may die.
CREATE FUNCTION jobyard.advance_bulk(bulk_id bigint) RETURNS double precision
LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    now constant timestamptz := jobyard.clock();
    beat constant double precision := 0.2;
    b jobyard.bulk;
    passed boolean;
    failed boolean;
    most integer;
    applied uuid[];
BEGIN
    SELECT * INTO b FROM jobyard.bulk WHERE id = bulk_id AND state IN ('trial', 'running') FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN (SELECT beat FROM jobyard.bulk WHERE id = bulk_id AND state IN ('trial', 'running'));
    END IF;

    IF b.action = 'erase' THEN
        BEGIN
            RETURN jobyard.advance_erasure(b);
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            UPDATE jobyard.bulk SET held_up = true WHERE id = b.id;
            RETURN 1;
        END;
    END IF;

    IF b.state = 'trial' AND (b.changed = b.trial_size OR b.handled = b.total) THEN
        -- One failed attempt is enough: nobody should wait for a job to use up all its attempts again.
        SELECT bool_and(j.state = 'completed'),
               bool_or(j.id IS NULL OR j.state IN ('cancelled', 'discarded') OR j.crashes > 0
                       OR j.attempt > (j.state IN ('active', 'completed'))::integer)
        INTO passed, failed
        FROM unnest(b.trial_ids) tried LEFT JOIN (SELECT * FROM jobyard.any_job WHERE id = ANY (b.trial_ids)) j ON j.id = tried;
        IF failed THEN
            PERFORM jobyard.end_bulk(b.id, 'failed', NULL);
            RETURN NULL;
        ELSIF NOT passed THEN
            RETURN beat;
        END IF;
        b.state := 'running';
    END IF;

    IF b.handled < b.total THEN
        IF b.next_at > now THEN
            RETURN date_part('epoch', b.next_at - now);
        END IF;
        most := CASE WHEN b.state = 'trial' THEN b.trial_size - b.changed ELSE least(ceil(b.rate * beat), b.total) END;
        BEGIN
            applied := jobyard.apply_batch(b, most);
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            -- It has been confirmed, so this is a wait and no failure. Meanwhile workers get the rows that it had locked.
            UPDATE jobyard.bulk SET state = b.state, held_up = true, next_at = now + interval '1 second' WHERE id = b.id;
            RETURN 0.5;
        END;
        -- Time in which nobody drove it is not made up for, so a paced release never bursts.
        UPDATE jobyard.bulk
        SET state = b.state, held_up = false,
            trial_ids = CASE b.state WHEN 'trial' THEN trial_ids || applied ELSE trial_ids END,
            next_at = now + CASE b.state WHEN 'running' THEN coalesce(cardinality(applied) / rate, 0) ELSE 0 END * interval '1 second'
        WHERE id = b.id RETURNING * INTO b;
    END IF;
    IF b.state = 'running' AND b.handled = b.total THEN
        PERFORM jobyard.end_bulk(b.id, 'done', NULL);
        RETURN NULL;
    END IF;
    RETURN date_part('epoch', b.next_at - now);
END $$;
