-- Of the locked jobs that a claim is about to take, returns those that their keys' limits allow, in order.
--
-- The limit is enforced here and nowhere else. The rest of a key that is used up is set aside to wait, out of the
-- claim's index, so that its backlog costs other jobs nothing. Only what this worker could take is set aside, so
-- jobs that no worker takes stay out of the line.
CREATE FUNCTION jobyard.apply_key_limits(addresses tid[], from_queue text, known_types text[], forbidden text[])
RETURNS tid[] LANGUAGE plpgsql AS $$
DECLARE
    keyed record;
    head record;
    allowance record;
    in_turn integer;
    allowed integer;
    alike integer;
    starts integer;
    most_running integer;
    refused tid[] := '{}';
BEGIN
    PERFORM jobyard.lock_limits('key', ARRAY(
        SELECT limit_key FROM jobyard.live_job WHERE ctid = ANY (addresses) AND limit_key || '' IS NOT NULL));

    FOR keyed IN
        SELECT limit_key AS key, array_agg(ctid ORDER BY -priority, run_at, seq) AS jobs,
               array_agg(options ->> 'limit' ORDER BY -priority, run_at, seq) AS figures
        FROM jobyard.live_job WHERE ctid = ANY (addresses) AND limit_key || '' IS NOT NULL GROUP BY limit_key
    LOOP
        in_turn := cardinality(keyed.jobs);
        head := jobyard.first_in_line(keyed.key, from_queue, known_types, forbidden);
        IF head.seq IS NOT NULL THEN
            SELECT count(*) INTO in_turn FROM jobyard.live_job
            WHERE ctid = ANY (keyed.jobs) AND (-priority, run_at, seq) < (-head.priority, head.run_at, head.seq);
        END IF;

        -- One round for each run of jobs that carry the same figures. Earlier rounds' jobs are not active yet.
        allowed := 0;
        most_running := NULL;
        WHILE allowed < in_turn LOOP
            alike := 1;
            WHILE allowed + alike < in_turn AND keyed.figures[allowed + alike + 1] = keyed.figures[allowed + 1] LOOP
                alike := alike + 1;
            END LOOP;
            allowance := jobyard.limit_room('key', keyed.key, keyed.figures[allowed + 1]::json);
            most_running := least(most_running, allowance.concurrency);
            starts := greatest(least(alike, allowance.room, most_running - allowance.running - allowed), 0);
            IF allowance.counts_for IS NOT NULL THEN
                PERFORM jobyard.use_rate(
                    'key', keyed.key, keyed.jobs[allowed + 1 : allowed + starts], allowance.counts_for, allowance.carried_rate);
            END IF;
            IF allowance.probing AND starts > 0 THEN
                PERFORM jobyard.start_probe(keyed.key);
            END IF;
            allowed := allowed + starts;
            EXIT WHEN starts < alike;
        END LOOP;
        CONTINUE WHEN allowed = cardinality(keyed.jobs);

        refused := refused || keyed.jobs[allowed + 1 : cardinality(keyed.jobs)];
        UPDATE jobyard.live_job SET state = 'pending', waits_for = 'limit'
        WHERE ctid = ANY (keyed.jobs || ARRAY(
            SELECT ctid FROM jobyard.live_job j
            WHERE limit_key = keyed.key AND coalesce(waits_for, state) = 'available' AND queue = from_queue
              AND jobyard.can_take(j, known_types, forbidden)
            ORDER BY -priority, run_at, seq LIMIT 5000 FOR UPDATE SKIP LOCKED)) AND ctid <> ALL (keyed.jobs[1 : allowed]);
        PERFORM jobyard.wake_limits(ARRAY[keyed.key]);
    END LOOP;

    RETURN ARRAY(SELECT address FROM unnest(addresses) address WHERE address <> ALL (refused));
END $$;
