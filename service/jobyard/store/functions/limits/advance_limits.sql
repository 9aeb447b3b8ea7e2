-- Puts jobs that wait for limits back in their queues, as many as their keys have room for. Returns the seconds
-- until the next look is due, or NULL if no key is waiting, and whether a worker may have gained something to take.
--
-- A key with room is looked at again shortly, in case nobody takes its jobs. `at_once` does not wait for that.
CREATE FUNCTION jobyard.advance_limits(
    batch integer DEFAULT 200, at_once boolean DEFAULT false, OUT next_in double precision, OUT moved boolean)
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    now constant timestamptz := jobyard.clock();
    shortly constant timestamptz := now + interval '50 milliseconds';
    due_by constant timestamptz := CASE WHEN at_once THEN shortly ELSE now END;
    keys constant text[] := ARRAY(SELECT key FROM jobyard.limit_wakeup WHERE look_at <= due_by ORDER BY look_at LIMIT batch);
    remembered constant interval := '2 seconds';
    each_key text;
    succeeded timestamptz;
    declared text;
    allowance record;
    released record;
    turns_of constant jsonb := (
        SELECT jsonb_object_agg(key, turns) FROM jobyard.limit_wakeup WHERE key = ANY (keys) AND turns IS NOT NULL);
BEGIN
    moved := false;
    PERFORM jobyard.lock_limits('key', keys);
    FOR each_key, succeeded IN
        WITH gone AS (DELETE FROM jobyard.limit_wakeup WHERE key = ANY (keys) RETURNING key, succeeded_at)
        SELECT key, max(succeeded_at) FROM gone WHERE succeeded_at IS NOT NULL GROUP BY key
    LOOP
        PERFORM jobyard.apply_success(each_key, succeeded);
        -- Failures from before it may still be on their way, and count_failure must know.
        INSERT INTO jobyard.limit_wakeup (key, look_at, succeeded_at)
        SELECT each_key, succeeded + remembered, succeeded WHERE succeeded + remembered > shortly;
    END LOOP;
    FOR each_key, declared IN
        SELECT woken.key, head.figures FROM (SELECT DISTINCT unnest(keys) AS key) woken, LATERAL (
            SELECT options ->> 'limit' AS figures FROM jobyard.live_job
            WHERE limit_key = woken.key AND waits_for = 'limit' ORDER BY tenant IS NULL, -priority, run_at, seq LIMIT 1) head
    LOOP
        SELECT * INTO allowance FROM jobyard.limit_room('key', each_key, declared::json);
        IF allowance.room = 0 THEN
            -- An attempt that ends brings a wake-up of its own, so a full key needs only a rare look. But one that is
            -- ending now may have seen no line. Its row is locked or gone. A claim leaves `xmax` equal to `xmin`.
            IF allowance.frees_at IS NULL AND allowance.running > (
                SELECT count(*) FROM jobyard.live_job j
                WHERE limit_key = each_key AND coalesce(waits_for, state) = 'active'
                  AND (j.xmax = j.xmin OR EXISTS (
                      SELECT FROM jobyard.live_job l WHERE l.ctid = j.ctid AND l.state = 'active' FOR SHARE SKIP LOCKED))
            ) THEN
                allowance.frees_at := shortly;
            END IF;
            INSERT INTO jobyard.limit_wakeup (key, look_at, turns)
            VALUES (each_key, coalesce(allowance.frees_at, now + interval '10 seconds'), turns_of -> each_key);
        ELSE
            released := jobyard.release_line(each_key, declared, least(allowance.room, 2000), turns_of -> each_key);
            moved := released.any_use OR moved;
            INSERT INTO jobyard.limit_wakeup (key, look_at, turns) VALUES (each_key, shortly, released.turns);
        END IF;
    END LOOP;
    SELECT CASE WHEN cardinality(keys) = batch THEN 0 ELSE greatest(date_part('epoch', look_at - now), 0) END INTO next_in
    FROM jobyard.limit_wakeup ORDER BY look_at LIMIT 1;
END $$;
