-- What enqueue_jobs does with a batch in which jobs or workflows may have unique policies.
-- Delays pass through JSON as text, which a lower extra_float_digits would round.
CREATE FUNCTION jobyard.enqueue_unique_jobs(batch json, workflows json)
RETURNS TABLE (place integer, id uuid, outcome text)
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan
SET extra_float_digits = 1 AS $$
DECLARE
    jobs jobyard.new_job[];
    any_unique boolean;
    job jobyard.new_job;
    flows jobyard.new_workflow[] := '{}';
    flow jobyard.new_workflow;
    left_out uuid[] := '{}';
    places integer[] := '{}';
    ids uuid[] := '{}';
    outcomes text[] := '{}';
BEGIN
    SELECT coalesce(array_agg(j), '{}'), bool_or(j.on_conflict IS NOT NULL) INTO jobs, any_unique
    FROM json_populate_recordset(NULL::jobyard.new_job, batch) j;
    IF workflows IS NOT NULL THEN
        flows := ARRAY(SELECT w FROM json_populate_recordset(NULL::jobyard.new_workflow, workflows) w);
    END IF;

    BEGIN
        -- Producers of a key take turns on its row until they commit. Sorting keeps two batches from
        -- deadlocking, and "WHERE false" locks an existing row without writing it.
        INSERT INTO jobyard.unique_key AS k (key, keep_until)
        SELECT unnest(jobyard.keys_of(j)), jobyard.clock() FROM unnest(jobs) j WHERE j.on_conflict IS NOT NULL
        UNION
        SELECT jobyard.workflow_key(w.unique_key), jobyard.clock() FROM unnest(flows) w WHERE w.on_conflict IS NOT NULL
        ORDER BY 1
        ON CONFLICT (key) DO UPDATE SET job_id = k.job_id WHERE false;

        place := 0;
        FOREACH flow IN ARRAY flows LOOP
            place := place - 1;
            CONTINUE WHEN flow.on_conflict IS NULL;
            id := jobyard.insert_unique_workflow(flow);
            CONTINUE WHEN id IS NULL;
            outcome := CASE flow.on_conflict WHEN 'reject' THEN 'rejected' ELSE 'duplicate' END;
            IF outcome = 'rejected' THEN
                RAISE SQLSTATE 'JY001';
            END IF;
            left_out := left_out || flow.id;
            places := places || place;
            ids := ids || id;
            outcomes := outcomes || outcome;
        END LOOP;

        IF any_unique IS NOT TRUE AND left_out = '{}' THEN
            PERFORM jobyard.insert_jobs(batch);
            jobs := '{}';
        END IF;
        place := 0;
        FOREACH job IN ARRAY jobs LOOP
            place := place + 1;
            CONTINUE WHEN job.workflow_id = ANY (left_out);
            IF job.on_conflict IS NULL THEN
                PERFORM jobyard.insert_jobs(json_build_array(job));
                CONTINUE;
            END IF;
            SELECT * INTO id, outcome FROM jobyard.insert_unique_job(job);
            IF outcome = 'rejected' THEN
                RAISE SQLSTATE 'JY001';
            ELSIF outcome IS NOT NULL THEN
                places := places || place;
                ids := ids || id;
                outcomes := outcomes || outcome;
            END IF;
        END LOOP;
        PERFORM jobyard.start_workflows(workflows, left_out) WHERE workflows IS NOT NULL;
    EXCEPTION WHEN SQLSTATE 'JY001' THEN
        RETURN NEXT;
        RETURN;
    END;

    RETURN QUERY SELECT * FROM unnest(places, ids, outcomes);
END $$;
