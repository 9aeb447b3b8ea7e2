-- Locks up to `most` jobs of a queue or of a key's line, and returns them in the order in which they are to start:
-- by priority, and then with the tenants taking turns. A tenant that is paused or at its limit is passed over.
--
-- The caller keeps `turns`, which has go_round's place for each priority, and may keep `marks` for next_stops.
-- Callers share nothing: each is fair by itself, so all are fair together. Its plans are pinned by the caller's settings.
CREATE FUNCTION jobyard.take_turns(
    of_queue text, of_key text, known_types text[], forbidden text[], most integer, above_priority smallint,
    turns jsonb, marks jsonb)
RETURNS jobyard.turn[] LANGUAGE plpgsql AS $$
DECLARE
    level smallint := 101;
    marked smallint;
    picked jobyard.turn[] := '{}';
BEGIN
    WHILE cardinality(picked) < most LOOP
        -- The search stops short of a priority that has a mark, because its first index entries are dead.
        SELECT max(priority) INTO marked FROM jsonb_to_recordset(marks) m (priority smallint)
        WHERE priority < level AND priority > above_priority;
        level := coalesce(jobyard.next_priority(of_queue, of_key, level, coalesce(marked, above_priority)), marked);
        EXIT WHEN level IS NULL;
        picked := picked || jobyard.go_round(
            of_queue, of_key, level, known_types, forbidden, most - cardinality(picked), turns -> level::text, marks);
    END LOOP;
    RETURN picked;
END $$;
