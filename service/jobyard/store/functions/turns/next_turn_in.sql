-- In how many seconds such a worker could claim a tenant's job from the queue: 0, or later if rates are used up.
-- NULL if there is none, or if all wait for a pause or for a running job to end.
CREATE FUNCTION jobyard.next_turn_in(of_queue text, known_types text[], forbidden text[]) RETURNS double precision
LANGUAGE plpgsql AS $$
DECLARE
    level smallint := 101;
    asked integer := 1;
    reached bigint;
    stops jobyard.turn_stop[];
    soonest timestamptz;
BEGIN
    LOOP
        level := jobyard.next_priority(of_queue, NULL, level, -101);
        EXIT WHEN level IS NULL;
        reached := 0;
        LOOP
            stops := jobyard.next_stops(of_queue, NULL, level, known_types, forbidden, NULL, reached, 1::bigint << 62, asked, 0, 0);
            -- A claim would skip a job that a producer holds.
            PERFORM FROM unnest(stops) s, LATERAL (
                SELECT FROM jobyard.jobs_after(of_queue, NULL, level, known_types, forbidden, s.tenant, s.run_at, s.seq - 1) waiting,
                LATERAL (SELECT FROM jobyard.live_job WHERE ctid = waiting.address LIMIT 1 FOR KEY SHARE SKIP LOCKED) free
                LIMIT 1) job
            WHERE s.room IS DISTINCT FROM 0 LIMIT 1;
            IF FOUND THEN
                RETURN 0;
            END IF;
            SELECT least(soonest, min(frees_at)), max(spot) INTO soonest, reached FROM unnest(stops);
            EXIT WHEN cardinality(stops) < asked;
            asked := least(asked * 8, 2000);
        END LOOP;
    END LOOP;
    RETURN date_part('epoch', soonest - jobyard.clock());
END $$;
