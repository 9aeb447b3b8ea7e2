-- Of the locked jobs that a claim is about to take, returns those that their keys' limits allow, in order.
--
-- The limit is enforced here and nowhere else. The rest of a key that is used up is set aside to wait, out of the
-- claim's index, so that its backlog costs other jobs nothing.
--
-- Jobs are gathered into arrays and spread again. The planner would make a join of them a loop within a loop.
CREATE FUNCTION jobyard.apply_key_limits(addresses tid[], from_queue text, known_types text[], forbidden text[])
RETURNS tid[] LANGUAGE plpgsql AS $$
DECLARE
    keys constant text[] := ARRAY(
        SELECT DISTINCT limit_key FROM (SELECT limit_key FROM jobyard.live_job WHERE ctid = ANY (addresses) OFFSET 0) j
        WHERE limit_key IS NOT NULL);
    with_line text[];
    bookmarked text[];
    dead bigint;
    set_aside tid[] := '{}';
    behind tid[] := '{}';
    no_room tid[] := '{}';
    alike record;
BEGIN
    PERFORM jobyard.lock_limits('key', keys);

    dead := jobyard.dead_entries_met();
    SELECT array_agg(key) FILTER (WHERE EXISTS (SELECT FROM jobyard.head_of_line(key))),
           array_agg(key) FILTER (WHERE (SELECT address IS NOT NULL FROM jobyard.bookmark_of(key)))
    INTO with_line, bookmarked FROM unnest(keys) key;
    IF with_line IS NOT NULL THEN
        behind := ARRAY(
            SELECT j.ctid FROM (
                SELECT limit_key, tenant, array_agg(address) AS jobs
                FROM (SELECT ctid AS address, limit_key, tenant FROM jobyard.live_job WHERE ctid = ANY (addresses) OFFSET 0) j
                WHERE limit_key = ANY (with_line) GROUP BY 1, 2) line,
            jobyard.first_in_line(line.limit_key, line.tenant, from_queue, known_types, forbidden) head,
            LATERAL (SELECT ctid, priority, run_at, seq FROM jobyard.live_job WHERE ctid = ANY (line.jobs) OFFSET 0) j
            WHERE (-j.priority, j.run_at, j.seq) > (-head.priority, head.run_at, head.seq));
    END IF;

    -- The jobs before one in this claim count as running. Once a job is refused, so are the later ones of its key.
    FOR alike IN
        WITH kind AS (
            SELECT key, figures, array_agg(place) AS places
            FROM unnest(addresses) WITH ORDINALITY a (address, place), LATERAL (
                SELECT limit_key AS key, options ->> 'limit' AS figures FROM jobyard.live_job WHERE ctid = address LIMIT 1) j
            WHERE key IS NOT NULL AND address <> ALL (behind) GROUP BY 1, 2
        ), job AS (
            SELECT key, place, counts_for, carried_rate, probing,
                   row_number() OVER so_far > least(room, min(concurrency - running) OVER so_far) AS too_many
            FROM kind, LATERAL (SELECT * FROM jobyard.limit_room('key', key, figures::json) OFFSET 0) r,
                 LATERAL (SELECT unnest(places) AS place) p
            WINDOW so_far AS (PARTITION BY key ORDER BY place ROWS UNBOUNDED PRECEDING)
        ), judged AS (
            SELECT *, bool_or(too_many) OVER (PARTITION BY key ORDER BY place ROWS UNBOUNDED PRECEDING) AS left_out FROM job
        )
        SELECT key, left_out, counts_for, carried_rate, probing, array_agg(addresses[place]) AS jobs FROM judged
        WHERE left_out OR probing OR counts_for IS NOT NULL GROUP BY 1, 2, 3, 4, 5
    LOOP
        IF alike.left_out THEN
            no_room := no_room || alike.jobs;
            CONTINUE;
        END IF;
        PERFORM jobyard.use_rate('key', alike.key, alike.jobs, alike.counts_for, alike.carried_rate);
        IF alike.probing THEN
            PERFORM jobyard.start_probe(alike.key);
        END IF;
    END LOOP;
    dead := jobyard.dead_entries_met() - dead;

    IF behind || no_room <> '{}' THEN
        addresses := ARRAY(SELECT address FROM unnest(addresses) address WHERE address <> ALL (behind) AND address <> ALL (no_room));
        set_aside := jobyard.set_aside(behind, no_room, addresses, from_queue, known_types, forbidden);
    END IF;
    IF dead > 100 * cardinality(keys) THEN
        PERFORM jobyard.move_bookmarks(keys, addresses || set_aside, forward => true);
    ELSIF bookmarked IS NOT NULL THEN
        PERFORM jobyard.move_bookmarks(bookmarked, addresses || set_aside, forward => false);
    END IF;
    RETURN addresses;
END $$;
