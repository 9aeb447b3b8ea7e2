-- The one way in. Takes a JSON array of jobyard.new_job, and one of the workflows that some of them
-- are steps of, and adds all or nothing.
-- Returns a row for each job that met another with its unique key: its place in the array, from 1,
-- the other's id, and 'duplicate', 'replaced' or 'appended'. A row that says 'rejected' comes alone,
-- and means that nothing was added. No conflict aborts the caller's transaction.
CREATE OR REPLACE FUNCTION jobyard.enqueue_jobs(batch json, workflows json DEFAULT NULL)
RETURNS TABLE (place integer, id uuid, outcome text)
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    jobs jobyard.new_job[];
    any_unique boolean;
    job jobyard.new_job;
    ids uuid[] := '{}';
    outcomes text[] := '{}';
BEGIN
    SELECT array_agg(j), bool_or(j.on_conflict IS NOT NULL) INTO jobs, any_unique
    FROM json_populate_recordset(NULL::jobyard.new_job, batch) j;

    IF any_unique IS NOT TRUE THEN
        PERFORM jobyard.insert_jobs(jobs);
        IF workflows IS NOT NULL THEN
            PERFORM jobyard.start_workflows(workflows);
        END IF;
        RETURN;
    END IF;

    BEGIN
        -- Producers of a key take turns on its row until they commit. Sorting keeps two batches from
        -- deadlocking, and "WHERE false" locks an existing row without writing it.
        INSERT INTO jobyard.unique_key AS k (key, keep_until)
        SELECT DISTINCT jobyard.key_of(j.unique_key, j.unique_by), jobyard.clock()
        FROM unnest(jobs) j WHERE j.on_conflict IS NOT NULL ORDER BY 1
        ON CONFLICT (key) DO UPDATE SET job_id = k.job_id WHERE false;

        place := 0;
        FOREACH job IN ARRAY jobs LOOP
            place := place + 1;
            IF job.on_conflict IS NULL THEN
                PERFORM jobyard.insert_jobs(ARRAY[job]);
                CONTINUE;
            END IF;
            SELECT * INTO id, outcome FROM jobyard.insert_unique_job(job);
            IF outcome = 'rejected' THEN
                RAISE SQLSTATE 'JY001';
            END IF;
            ids[place] := id;
            outcomes[place] := outcome;
        END LOOP;
        PERFORM jobyard.start_workflows(workflows);
    EXCEPTION WHEN SQLSTATE 'JY001' THEN
        RETURN NEXT;
        RETURN;
    END;

    RETURN QUERY SELECT n, ids[n], outcomes[n] FROM generate_subscripts(ids, 1) n WHERE outcomes[n] IS NOT NULL;
END $$;
