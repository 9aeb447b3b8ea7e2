-- The place of the job that is set aside for this key and that such a worker must not overtake, or NULLs.
--
-- That is the head of the line, whoever is to take it, or a stream of new jobs would starve it. But if the
-- head's queue has a job of the key that other workers have yet to take, this one minds only what it could take itself.
-- Tenants take turns, so only a tenant's own jobs count, or those with none if `of_tenant` is NULL.
-- A job that a producer holds cannot be released, so it may be overtaken.
CREATE FUNCTION jobyard.first_in_line(
    of_key text, of_tenant text, from_queue text, known_types text[], forbidden text[],
    OUT priority smallint, OUT run_at timestamptz, OUT seq bigint)
LANGUAGE plpgsql AS $$
DECLARE
    its_queue text;
    mine boolean;
    level smallint := 101;
BEGIN
    IF of_tenant IS NULL THEN
        SELECT j.priority, j.run_at, j.seq, j.queue, j.queue = from_queue AND jobyard.can_take(j, known_types, forbidden)
        INTO priority, run_at, seq, its_queue, mine
        FROM jobyard.bookmark_of(of_key) mark, LATERAL (
            SELECT * FROM jobyard.live_job l WHERE l.limit_key = of_key AND l.waits_for = 'limit' AND l.tenant IS NULL
              AND (-l.priority, l.run_at, l.seq) >= (CASE WHEN mark.no_tenant THEN mark.rank ELSE '-101' END, mark.run_at, mark.seq)
            ORDER BY -l.priority, l.run_at, l.seq LIMIT 1 FOR KEY SHARE SKIP LOCKED) j;
    END IF;
    WHILE of_tenant IS NOT NULL AND seq IS NULL LOOP
        level := jobyard.next_priority(NULL, of_key, level, -101);
        EXIT WHEN level IS NULL;
        SELECT head.* INTO priority, run_at, seq, its_queue, mine
        FROM jobyard.jobs_after(NULL, of_key, level, NULL, '{}', of_tenant, '-infinity', 0) waiting, LATERAL (
            SELECT j.priority, j.run_at, j.seq, j.queue, j.queue = from_queue AND jobyard.can_take(j, known_types, forbidden)
            FROM jobyard.live_job j WHERE j.ctid = waiting.address LIMIT 1 FOR KEY SHARE SKIP LOCKED) head
        LIMIT 1;
    END LOOP;
    IF seq IS NULL OR mine THEN
        RETURN;
    END IF;

    PERFORM FROM jobyard.live_job j
    WHERE j.limit_key = of_key AND coalesce(j.waits_for, j.state) = 'available' AND j.queue = its_queue
      AND (j.queue = from_queue AND jobyard.can_take(j, known_types, forbidden)) IS NOT TRUE
    LIMIT 1;
    IF FOUND THEN
        SELECT j.priority, j.run_at, j.seq INTO priority, run_at, seq FROM jobyard.live_job j
        WHERE j.limit_key = of_key AND coalesce(j.waits_for, j.state) = 'limit' AND j.queue = from_queue
          AND j.tenant IS NOT DISTINCT FROM of_tenant AND jobyard.can_take(j, known_types, forbidden)
        ORDER BY -j.priority, j.run_at, j.seq LIMIT 1 FOR KEY SHARE SKIP LOCKED;
    END IF;
END $$;
