-- Of the locked jobs that a claim is about to take, returns those that their keys' limits allow, in order.
--
-- The limit is enforced here and nowhere else. The rest of a key that is used up is set aside to wait, out of the
-- claim's index, so that its backlog costs other jobs nothing. Only what this worker could take is set aside, so
-- jobs that no worker takes stay out of the line.
CREATE FUNCTION jobyard.apply_key_limits(addresses tid[], from_queue text, known_types text[], forbidden text[])
RETURNS tid[] LANGUAGE plpgsql AS $$
DECLARE
    keyed record;
    allowance record;
    allowed integer;
    alike integer;
    starts integer;
    most_running integer;
    refused tid[] := '{}';
BEGIN
    PERFORM jobyard.lock_limits('key', ARRAY(
        SELECT limit_key FROM jobyard.live_job WHERE ctid = ANY (addresses) AND limit_key || '' IS NOT NULL));

    FOR keyed IN
        WITH job AS (
            SELECT a.*, j.* FROM unnest(addresses) WITH ORDINALITY a (address, place), LATERAL (
                SELECT limit_key, tenant, priority, run_at, seq, options ->> 'limit' AS figures
                FROM jobyard.live_job WHERE ctid = a.address LIMIT 1) j
            WHERE limit_key IS NOT NULL
        ), head AS MATERIALIZED (
            SELECT * FROM (SELECT DISTINCT limit_key, tenant FROM job) line,
                          jobyard.first_in_line(limit_key, tenant, from_queue, known_types, forbidden)
        )
        SELECT job.limit_key AS key, array_agg(address ORDER BY behind, place) AS jobs,
               array_agg(figures ORDER BY behind, place) AS figures, count(*) FILTER (WHERE NOT behind) AS in_turn,
               array_agg(coalesce(job.tenant, '')) FILTER (WHERE behind) AS tenants_behind
        FROM job JOIN head ON (head.limit_key, coalesce(head.tenant, '')) = (job.limit_key, coalesce(job.tenant, '')),
        LATERAL (SELECT ((-job.priority, job.run_at, job.seq) > (-head.priority, head.run_at, head.seq)) IS TRUE AS behind) b
        GROUP BY job.limit_key
    LOOP
        -- One round for each run of jobs that carry the same figures. Earlier rounds' jobs are not active yet.
        allowed := 0;
        most_running := NULL;
        WHILE allowed < keyed.in_turn LOOP
            alike := 1;
            WHILE allowed + alike < keyed.in_turn AND keyed.figures[allowed + alike + 1] = keyed.figures[allowed + 1] LOOP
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
              -- While the key has room, it is for the jobs that other tenants' turns have released.
              AND (allowed < keyed.in_turn OR coalesce(tenant, '') = ANY (keyed.tenants_behind))
            ORDER BY -priority, run_at, seq LIMIT 5000 FOR UPDATE SKIP LOCKED)) AND ctid <> ALL (keyed.jobs[1 : allowed]);
        PERFORM jobyard.wake_limits(ARRAY[keyed.key]);
    END LOOP;

    RETURN ARRAY(SELECT address FROM unnest(addresses) address WHERE address <> ALL (refused));
END $$;
