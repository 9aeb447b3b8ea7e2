-- Registers schedules from a worker's code, given as a JSON array of schedule_definition. It removes none.
--
-- Releases have no order that the database could know, but definitions do: one that has been replaced is
-- older. It stays replaced while a worker declares its successor, which is what tells a straggler from a
-- rollback. The same goes for a removal. Returns the schedules that were left as they are, and why: 'deleted',
-- 'superseded' or 'removed'.
CREATE FUNCTION jobyard.declare_schedules(of_worker bigint, definitions json)
RETURNS TABLE (schedule_name text, why text)
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET lock_timeout = '500ms' AS $$
DECLARE
    d jobyard.schedule_definition;
    s record;
BEGIN
    -- In order of name, so that two workers cannot deadlock.
    FOR d IN SELECT * FROM json_populate_recordset(NULL::jobyard.schedule_definition, definitions) ORDER BY name LOOP
        SELECT deleted, digest, d.digest = ANY (earlier_digests) AS older INTO s
        FROM jobyard.schedule WHERE name = d.name FOR UPDATE;
        schedule_name := d.name;
        why := CASE
            WHEN s.deleted AND (s.digest = d.digest OR s.older) THEN 'deleted'
            WHEN s.older AND EXISTS (SELECT FROM jobyard.declarers(d.name) other WHERE other.digest = s.digest)
            THEN 'superseded'
            WHEN (s.digest = d.digest OR s.older) AND jobyard.was_removed(d.name, of_worker) THEN 'removed' END;
        IF why = 'removed' THEN
            RETURN NEXT;
            CONTINUE;
        END IF;
        IF why IS NULL AND s.digest = d.digest THEN
            -- The digest leaves out what the job brings from its type, which may have changed.
            UPDATE jobyard.schedule SET job = d.job, workflow = d.workflow
            WHERE name = d.name AND concat(job, workflow) <> concat(d.job, d.workflow);
        END IF;
        IF why IS NOT NULL OR s.digest = d.digest THEN
            PERFORM jobyard.wake_schedule(d.name);
        ELSE
            PERFORM jobyard.save_schedule(d);
        END IF;

        DELETE FROM jobyard.schedule_declaration
        WHERE name = d.name AND worker_id NOT IN (SELECT worker_id FROM jobyard.declarers(d.name));
        INSERT INTO jobyard.schedule_declaration VALUES (d.name, of_worker, d.digest) ON CONFLICT DO NOTHING;
        IF why IS NOT NULL THEN
            RETURN NEXT;
        END IF;
    END LOOP;
END $$;
