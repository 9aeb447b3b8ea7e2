-- Puts jobs that wait for limits back in their queues, as many as their keys have room for. Returns the seconds
-- until the next look is due, or NULL if no key is waiting, and whether a worker may have gained something to take.
--
-- A key with room is looked at again shortly, in case nobody takes its jobs. `at_once` does not wait for that.
-- It leaves the wake-ups that came due over `look_back` seconds ago, if given, and so passes no older dead index entries.
CREATE FUNCTION jobyard.advance_limits(
    batch integer DEFAULT 200, at_once boolean DEFAULT false, look_back double precision DEFAULT NULL,
    OUT next_in double precision, OUT moved boolean)
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    now constant timestamptz := jobyard.clock();
    shortly constant timestamptz := now + interval '50 milliseconds';
    due_by constant timestamptz := CASE WHEN at_once THEN shortly ELSE now END;
    since constant timestamptz := coalesce(now - look_back * interval '1 second', '-infinity');
    keys constant text[] := ARRAY(
        SELECT key FROM jobyard.limit_wakeup WHERE look_at BETWEEN since AND due_by ORDER BY look_at LIMIT batch);
    remembered constant interval := '2 seconds';
    each_key text;
    succeeded timestamptz;
    declared text;
    turns_so_far jsonb;
    released_so_far uuid[];
    allowance record;
    line record;
    gone jobyard.limit_wakeup[];
BEGIN
    moved := false;
    PERFORM jobyard.lock_limits('key', keys);
    -- Another caller may have seen to a key meanwhile. To release its room twice would let the later jobs overtake.
    WITH deleted AS (
        DELETE FROM jobyard.limit_wakeup w WHERE ctid = ANY (ARRAY(
            SELECT address FROM (SELECT DISTINCT unnest(keys) AS key) woken, LATERAL (
                -- In this form, the index on the time alone cannot serve it.
                SELECT ctid AS address, first_value(look_at) OVER (ORDER BY key, look_at) AS first_at FROM jobyard.limit_wakeup
                WHERE (key, look_at) >= (woken.key, since) AND key <= woken.key) own
            WHERE first_at <= due_by))
        RETURNING w AS whole
    )
    SELECT array_agg(whole) INTO gone FROM deleted;
    FOR each_key, succeeded IN SELECT key, max(succeeded_at) FROM unnest(gone) WHERE succeeded_at IS NOT NULL GROUP BY key LOOP
        PERFORM jobyard.apply_success(each_key, succeeded);
        -- Failures from before it may still be on their way, and count_failure must know.
        INSERT INTO jobyard.limit_wakeup (key, look_at, succeeded_at)
        SELECT each_key, succeeded + remembered, succeeded WHERE succeeded + remembered > shortly;
    END LOOP;
    FOR each_key, declared, turns_so_far, released_so_far IN
        SELECT woken.key, head.options ->> 'limit', woken.turns, woken.released
        FROM (SELECT DISTINCT ON (key) * FROM unnest(gone) ORDER BY key, released IS NULL, look_at DESC) woken,
             jobyard.head_of_line(woken.key) head
    LOOP
        SELECT * INTO allowance FROM jobyard.limit_room('key', each_key, declared::json);
        IF allowance.room = 0 THEN
            -- An attempt that ends brings a wake-up of its own, so a full key needs only a rare look. But one that is
            -- ending now may have seen no line. Its row is locked or gone. A claim leaves `xmax` equal to `xmin`.
            IF allowance.frees_at IS NULL AND allowance.running > (
                SELECT count(*) FROM jobyard.bookmark_of(each_key) mark, jobyard.live_job j
                WHERE limit_key = each_key AND coalesce(waits_for, state) = 'active'
                  AND (j.queue, -j.priority, j.run_at, j.seq) >= (mark.queue, mark.rank, mark.run_at, mark.seq)
                  AND (j.xmax = j.xmin OR EXISTS (
                      SELECT FROM jobyard.live_job l WHERE l.ctid = j.ctid AND l.state = 'active' FOR SHARE SKIP LOCKED))
            ) THEN
                allowance.frees_at := shortly;
            END IF;
            INSERT INTO jobyard.limit_wakeup (key, look_at, turns, released)
            VALUES (each_key, coalesce(allowance.frees_at, now + interval '10 seconds'), turns_so_far, released_so_far);
        ELSE
            line := jobyard.release_line(each_key, declared, least(allowance.room, 2000), turns_so_far, released_so_far);
            moved := line.any_use OR moved;
            INSERT INTO jobyard.limit_wakeup (key, look_at, turns, released) VALUES (each_key, shortly, line.turns, line.released);
        END IF;
    END LOOP;
    SELECT CASE WHEN cardinality(keys) = batch THEN 0 ELSE greatest(date_part('epoch', look_at - now), 0) END INTO next_in
    FROM jobyard.limit_wakeup WHERE look_at >= since ORDER BY look_at LIMIT 1;
END $$;
