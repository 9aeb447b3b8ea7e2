-- Locks up to `most` jobs of one priority by weighted round robin, and returns them in the order of their turns.
-- `place` is the round, spot and remaining starts of the last turn. With NULL it begins at random.
--
-- What a tenant is owed follows from the round's number alone. So nothing is kept for any tenant: one that was idle
-- has saved nothing up, and one that flooded owes nothing.
--
-- Each pass takes jobs from the stops in `todo`. Those that had all they were owed go into `again`, for the next round.
-- Once every stop is known, a pass takes as many whole rounds as are needed at once.
CREATE FUNCTION jobyard.go_round(
    of_queue text, of_key text, of_priority smallint, known_types text[], forbidden text[], most integer,
    place jsonb, marks jsonb)
RETURNS jobyard.turn[] LANGUAGE plpgsql AS $$
DECLARE
    few constant integer := 16;
    -- The number starts again before it could use up a float's precision.
    this_round constant bigint := coalesce((place ->> 0)::bigint % 1000000, (random() * 1000)::bigint);
    at_spot constant bigint := coalesce((place ->> 1)::bigint, (random() * 2 ^ 61)::bigint);
    unused constant bigint := coalesce((place ->> 2)::bigint, 0);
    began constant bigint := at_spot - (unused > 0)::integer;
    reached bigint := began;
    asked integer := few;
    all_known boolean := false;
    unit double precision;
    rounds bigint;
    need integer := most;
    todo jobyard.turn_stop[];
    again jobyard.turn_stop[] := '{}';
    got jobyard.turn[];
    picked jobyard.turn[] := '{}';
BEGIN
    LOOP
        IF all_known THEN
            EXIT WHEN again = '{}';
            todo := again;
            again := '{}';
        ELSE
            asked := greatest(need, asked + 1);
            todo := jobyard.next_stops(
                of_queue, of_key, of_priority, known_types, forbidden, marks, reached, began, asked, began, this_round);
            reached := (todo[cardinality(todo)]).spot;
            all_known := cardinality(todo) < asked OR reached = began;
            -- Among a few tenants the lightest gets one start in a round, so 300 to 100 is as smooth as 3 to 1.
            IF unit IS NULL AND cardinality(todo) <= few THEN
                SELECT min(weight) INTO unit FROM unnest(todo) WHERE room IS DISTINCT FROM 0;
            END IF;
            unit := coalesce(unit, 1);
            asked := least(asked * 2, 2000);
        END IF;
        rounds := 1;
        IF all_known AND again = '{}' THEN
            SELECT greatest(floor(need * unit / sum(weight)), 1) INTO rounds FROM unnest(todo) WHERE room IS DISTINCT FROM 0;
        END IF;

        -- The limit ends a single round part of the way, with no job locked in vain.
        WITH taken AS (
            SELECT s.spot, s.room IS NOT NULL AS limited, owed.share, owed.had, job.*
            FROM unnest(todo) s,
            LATERAL (
                SELECT s.weight / unit AS share, upto, greatest(
                    jobyard.starts_before(s.round, s.weight / unit, s.spot),
                    CASE WHEN s.spot = at_spot AND s.round = this_round
                         THEN jobyard.starts_before(s.round + 1, s.weight / unit, s.spot) - unused END) AS had
                FROM (SELECT jobyard.starts_before(s.round + rounds, s.weight / unit, s.spot) AS upto) u) owed,
            LATERAL (
                SELECT waiting.* FROM (
                    SELECT s.head AS address, s.run_at, s.seq WHERE s.head IS NOT NULL
                    UNION ALL
                    SELECT * FROM jobyard.jobs_after(
                        of_queue, of_key, of_priority, known_types, forbidden, s.tenant, s.run_at, s.seq)) waiting,
                -- If the job has changed since it was read, the lock is on a newer version, at another address.
                LATERAL (SELECT ctid FROM jobyard.live_job WHERE ctid = waiting.address LIMIT 1 FOR UPDATE SKIP LOCKED) locked
                WHERE locked.ctid = waiting.address
                LIMIT least(owed.upto - owed.had, s.room)) job
            LIMIT CASE WHEN rounds = 1 THEN need END
        ), numbered AS (
            SELECT *, had + row_number() OVER (PARTITION BY spot ORDER BY run_at, seq) AS nth FROM taken
        )
        SELECT ARRAY(
            SELECT (address, limited, of_priority, round, spot, jobyard.starts_before(round + 1, share, spot) - nth,
                    run_at, seq)::jobyard.turn
            FROM numbered, LATERAL (SELECT jobyard.round_of(nth, share, spot) AS round) r ORDER BY round, spot, nth LIMIT need)
        INTO got;
        picked := picked || got;
        need := need - cardinality(got);
        EXIT WHEN need = 0;

        -- Every job is from a stop, so the join is full only to rule out a nested loop, which would compare all pairs.
        again := again || ARRAY(
            WITH served AS MATERIALIZED (
                SELECT s.*, g.jobs, g.last_round, g.remaining, g.last_run_at, g.last_seq
                FROM unnest(todo) WITH ORDINALITY s FULL JOIN (
                    SELECT DISTINCT ON (spot) spot, count(*) OVER (PARTITION BY spot), round, remaining, run_at, seq
                    FROM unnest(got) ORDER BY spot, run_at DESC, seq DESC
                ) g (spot, jobs, last_round, remaining, last_run_at, last_seq) USING (spot))
            SELECT (spot, tenant, weight, room - coalesce(jobs, 0), NULL, round + rounds, CASE WHEN jobs IS NULL THEN head END,
                    coalesce(last_run_at, run_at), coalesce(last_seq, seq))::jobyard.turn_stop
            FROM served
            WHERE (room > coalesce(jobs, 0) OR room IS NULL)
              AND jobyard.starts_before(round + rounds, weight / unit, spot)
                  = jobyard.starts_before(coalesce(last_round + 1, round), weight / unit, spot) - coalesce(remaining, 0)
            ORDER BY ordinality);
    END LOOP;
    RETURN picked;
END $$;
