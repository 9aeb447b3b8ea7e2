-- Locks the rows of a batch's unique keys. Producers of a key take turns on its row until they commit.
--
-- `own_keys` has each job's key, or NULL. `contested` has the places of the requests that may meet another job, and so need
-- insert_unique_job. The others are written in their keys' rows already, and only need inserting.
CREATE FUNCTION jobyard.take_keys(batch json, workflow_keys text[], OUT own_keys text[], OUT contested bigint[])
LANGUAGE plpgsql AS $$
DECLARE
    requests jobyard.key_request[];
    made text[];
BEGIN
    WITH jobs AS MATERIALIZED (
        SELECT row_number() OVER () AS place, j.id, e.*, CASE WHEN on_conflict IS NOT NULL THEN jobyard.keys_of(j) END AS keys
        FROM json_populate_recordset(NULL::jobyard.new_job, batch) j,
             jobyard.key_entry(args, options, unique_period, unique_states) e
    )
    SELECT ARRAY(SELECT keys[1] FROM jobs), ARRAY(
        SELECT (key, place, id, counts_when_finished, keep_until, defaults, given)::jobyard.key_request
        FROM (SELECT unnest(keys) COLLATE "C" AS key, place, id, counts_when_finished, keep_until, defaults, given FROM jobs
              UNION ALL
              SELECT unnest(workflow_keys), NULL, NULL, false, jobyard.clock(), NULL, NULL) every_key
        ORDER BY key, place)
    INTO own_keys, requests;

    -- The order keeps two batches from deadlocking, and "WHERE false" locks an existing row without writing it.
    WITH added AS (
        INSERT INTO jobyard.unique_key AS k (key, job_id, created_at, counts_when_finished, keep_until, defaults, given)
        SELECT DISTINCT ON (key) key, job_id, CASE WHEN job_id IS NOT NULL THEN jobyard.clock() END,
               counts_when_finished, keep_until, defaults, given
        FROM unnest(requests) ORDER BY key, place
        ON CONFLICT (key) DO UPDATE SET job_id = k.job_id WHERE false
        RETURNING key
    )
    SELECT ARRAY(SELECT key FROM added) INTO made;

    -- A new statement, to see the jobs of the producers that it has waited for.
    contested := ARRAY(
        SELECT DISTINCT place FROM (SELECT key, place, counts_when_finished, lag(key) OVER () AS key_before FROM unnest(requests)) r
        WHERE place IS NOT NULL AND CASE
            WHEN key = key_before OR (SELECT true FROM jobyard.live_job WHERE unique_key = key LIMIT 1) THEN true
            WHEN key IN (SELECT unnest(made)) THEN false
            ELSE counts_when_finished OR (
                SELECT (SELECT true FROM jobyard.live_job WHERE id = k.job_id) FROM jobyard.unique_key k WHERE k.key = r.key) END
        ORDER BY place);

    -- So far a row names its request if it is new. It must do so if the request is sure to get a job.
    IF contested <> '{}' AND made <> '{}' THEN
        UPDATE jobyard.unique_key
        SET job_id = NULL, created_at = NULL, counts_when_finished = false, keep_until = jobyard.clock(), defaults = NULL, given = NULL
        WHERE key = ANY (ARRAY(
            SELECT key FROM (SELECT DISTINCT ON (key) key, place FROM unnest(requests) ORDER BY key, place) first_requests
            WHERE (key IN (SELECT unnest(made)) AND place IN (SELECT unnest(contested))) IS TRUE));
    END IF;
    IF cardinality(made) < cardinality(requests) AND cardinality(contested) < cardinality(requests) THEN
        UPDATE jobyard.unique_key k
        SET (job_id, created_at, counts_when_finished, keep_until, defaults, given, ended_as)
            = (r.job_id, jobyard.clock(), r.counts_when_finished, r.keep_until, r.defaults, r.given, NULL)
        FROM unnest(requests) r
        WHERE k.ctid = (SELECT ctid FROM jobyard.unique_key WHERE key = r.key)
          AND r.place IS NOT NULL AND r.key NOT IN (SELECT unnest(made)) AND r.place NOT IN (SELECT unnest(contested));
    END IF;
END $$;
