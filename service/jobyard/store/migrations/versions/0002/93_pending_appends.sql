-- Items that an open transaction has appended to a job which it has locked, and has yet to write into it. A transaction
-- pays for each version of a row that it has made whenever it looks for the row, so many appends are written as one.
-- No row outlives its transaction.
CREATE TABLE jobyard.pending_append (
    job_id uuid NOT NULL,
    bytes_before integer NOT NULL,  -- in this job's earlier rows
    items text NOT NULL,  -- a JSON list without its brackets
    PRIMARY KEY (job_id, bytes_before)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = false);

-- These functions are in no release's set, because the trigger needs them.

-- Adds items to the end of a job's list, and leaves the spelling of all else as it is.
CREATE FUNCTION jobyard.add_items(target uuid, items text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE jobyard.live_job SET args = (
        SELECT ('{' || string_agg(to_json(key)::text || ':' || CASE
            WHEN key <> options ->> 'items' THEN value::text
            ELSE '[' || concat_ws(',', nullif(substr(left(value::text, -1), 2), ''), items) || ']' END, ',') || '}')::json
        FROM json_each(args))
    WHERE id = target;
END $$;

CREATE FUNCTION jobyard.write_appends(target uuid) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    gathered text;
BEGIN
    WITH taken AS (DELETE FROM jobyard.pending_append WHERE job_id = target RETURNING bytes_before, items)
    SELECT string_agg(items, ',' ORDER BY bytes_before) INTO gathered FROM taken;
    IF gathered IS NOT NULL THEN
        PERFORM jobyard.add_items(target, gathered);
    END IF;
END $$;

-- With its owner's rights, because whoever commits may have none but to call enqueue.
CREATE FUNCTION jobyard.write_appends_at_commit() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM jobyard.write_appends(NEW.job_id);
    RETURN NULL;
END $$;
REVOKE ALL ON FUNCTION jobyard.write_appends_at_commit() FROM PUBLIC;

CREATE CONSTRAINT TRIGGER write_appends AFTER INSERT ON jobyard.pending_append DEFERRABLE INITIALLY DEFERRED
FOR EACH ROW WHEN (NEW.bytes_before = 0) EXECUTE FUNCTION jobyard.write_appends_at_commit();
-- Also in a session that has turned triggers off with session_replication_role, as bulk loads do.
ALTER TABLE jobyard.pending_append ENABLE ALWAYS TRIGGER write_appends;
