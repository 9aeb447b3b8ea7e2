-- Puts the front of a key's line back in its queues. One of the first jobs carries `declared`, which has room for `most`.
-- `any_use` says whether a worker may have gained something to take.
--
-- Tenants take turns in the line as in a queue, and the caller keeps `turns`. The jobs of those that are paused or at
-- their own limits go last.
--
-- The caller also keeps `released`, the jobs that have gone back. If some are still there for the taking, the front
-- may be of no use to anybody. Then the jobs of other workers go too. The front goes all the same, so a line that nobody
-- takes from ends, and needs no more looks.
CREATE FUNCTION jobyard.release_line(
    of_key text, declared text, most integer, INOUT turns jsonb, INOUT released uuid[], OUT any_use boolean)
LANGUAGE plpgsql AS $$
DECLARE
    picked jobyard.turn[] := '{}';
    last_pick jobyard.turn;
    front tid[];
    other_figures text[];
    for_others tid[];
    queues text[];
BEGIN
    IF (SELECT tenant IS NOT NULL FROM jobyard.head_of_line(of_key)) THEN
        picked := jobyard.take_turns(NULL, of_key, NULL, '{}', most, (-101)::smallint, turns, NULL);
        front := ARRAY(SELECT address FROM unnest(picked));
    END IF;
    front := front || ARRAY(
        SELECT line.address FROM jobyard.bookmark_of(of_key) mark, LATERAL (
            SELECT ctid AS address FROM jobyard.live_job j
            WHERE limit_key = of_key AND waits_for = 'limit' AND (ctid = ANY (front)) IS NOT TRUE
              AND (tenant IS NULL, -priority, j.run_at, j.seq) >= (mark.no_tenant, mark.rank, mark.run_at, mark.seq)
            ORDER BY tenant IS NULL, -priority, j.run_at, j.seq LIMIT most - cardinality(picked) FOR UPDATE SKIP LOCKED) line);
    SELECT array_agg(DISTINCT options ->> 'limit') INTO other_figures FROM jobyard.live_job
    WHERE ctid = ANY (front) AND options ->> 'limit' <> declared;
    -- Jobs with stricter figures would only be set aside again.
    IF other_figures IS NOT NULL THEN
        SELECT greatest(least(most, min(r.room)), 1) INTO most
        FROM unnest(other_figures) figures, jobyard.limit_room('key', of_key, figures::json) r;
        front := front[1 : most];
    END IF;
    IF cardinality(picked) > 0 THEN
        last_pick := picked[least(most, cardinality(picked))];
        turns := coalesce(turns, '{}') || jsonb_build_object(
            last_pick.priority, ARRAY[last_pick.round, last_pick.spot, last_pick.remaining]);
    END IF;

    released := ARRAY(
        SELECT one FROM unnest(released) one, LATERAL (SELECT * FROM jobyard.live_job WHERE id = one LIMIT 1) j
        WHERE state = 'available' ORDER BY -priority, run_at, seq LIMIT 100);  -- worker/floor.py knows this number
    IF cardinality(front) = most AND (released <> '{}' OR EXISTS (
        -- Jobs that were never in line count too, unless a bookmark says that dead index entries would be in the way.
        SELECT FROM jobyard.live_job WHERE limit_key = of_key AND coalesce(waits_for, state) = 'available'
          AND (SELECT address IS NULL FROM jobyard.bookmark_of(of_key))
    )) THEN
        for_others := jobyard.next_for_other_workers(of_key, most, released);
    END IF;

    WITH freed AS (
        UPDATE jobyard.live_job SET state = 'available', waits_for = NULL WHERE ctid = ANY (front || for_others)
        RETURNING id, queue
    )
    SELECT array_agg(DISTINCT queue), released || array_agg(id) INTO queues, released FROM freed;
    PERFORM jobyard.wake_workers(queue) FROM unnest(queues) queue;
    any_use := coalesce(for_others, front) <> '{}';
END $$;
