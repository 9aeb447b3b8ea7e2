-- Keeps the jobs that a bulk action would apply to, and returns its id. Nothing happens to them until start_bulk.
-- The arrays have an item for each job. With `free_text`, a search that matches parts of values chose them.
-- Only an erasure has a `subject`.
CREATE FUNCTION jobyard.count_bulk(
    action text, about text, kept_about text, subject jsonb, free_text boolean, trial_size bigint, partial boolean, makeup jsonb,
    ids uuid[], ended timestamptz[], attempts integer[], causes text[], obstacles text[])
RETURNS bigint LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    batch constant integer := 500;
    total constant integer := coalesce(cardinality(ids), 0);
    keys constant text[] := jobyard.own_keys(subject);
    examples jsonb;
    made bigint;
BEGIN
    WITH job AS (
        SELECT * FROM unnest(ids, causes, obstacles) WITH ORDINALITY job (id, cause, obstacle, place)
    ), free AS (
        SELECT ARRAY(SELECT id FROM job WHERE obstacle IS NULL) AS jobs
    ), by_cause AS (
        SELECT ids[max(place)] AS job, count(*) FROM job WHERE cause IS NOT NULL AND obstacle IS NULL GROUP BY cause
    )
    SELECT jsonb_build_object(
        'free_text', free_text,
        -- From all over the list, so that a match which was not meant has a chance to show.
        'sample', ARRAY(SELECT jobs[n] FROM free, generate_series(1, cardinality(jobs), (cardinality(jobs) - 1) / 10 + 1) n),
        'causes', ARRAY(SELECT to_jsonb(by_cause) FROM by_cause ORDER BY count DESC, job LIMIT 5),
        'cause_count', (SELECT count(*) FROM by_cause),
        'controlled_keys', ARRAY(
            SELECT name FROM jobyard.job_limit WHERE scope = 'key' AND name = ANY (keys)
            UNION SELECT name FROM jobyard.current_pause WHERE scope = 'key' AND name = ANY (keys) ORDER BY 1),
        'workflow_cancelled', ARRAY(SELECT id FROM job WHERE obstacle = 'workflow_cancelled' LIMIT 5),
        'callback_ran', ARRAY(SELECT id FROM job WHERE obstacle = 'callback_ran' LIMIT 5))
    INTO examples;

    PERFORM jobyard.prune_bulks();
    INSERT INTO jobyard.bulk (action, about, kept_about, subject, own_keys, total, makeup, examples, partial, trial_size, counted_at)
    VALUES (action, about, kept_about, subject, keys, total, makeup, examples, partial, trial_size, jobyard.clock())
    RETURNING id INTO made;
    INSERT INTO jobyard.bulk_batch
    SELECT made, n, ids[n + 1:n + batch], ended[n + 1:n + batch], attempts[n + 1:n + batch]
    FROM generate_series(0, total - 1, batch) n;
    RETURN made;
END $$;
