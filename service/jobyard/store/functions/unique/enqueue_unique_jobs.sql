-- What enqueue_jobs does with a batch in which jobs or workflows may have unique policies.
-- Delays pass through JSON as text, which a lower extra_float_digits would round.
CREATE FUNCTION jobyard.enqueue_unique_jobs(batch json, workflows json)
RETURNS TABLE (place integer, id uuid, outcome text)
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan
SET extra_float_digits = 1 AS $$
DECLARE
    keys text[];
    contested bigint[];
    settled integer := 0;
    job jobyard.new_job;
    run jobyard.new_job[] := '{}';
    flows jobyard.new_workflow[] := '{}';
    flow jobyard.new_workflow;
    flow_keys text[];
    left_out uuid[] := '{}';
    places integer[] := '{}';
    ids uuid[] := '{}';
    outcomes text[] := '{}';
BEGIN
    IF workflows IS NOT NULL THEN
        SELECT coalesce(array_agg(w), '{}'), array_agg(jobyard.workflow_key(w.unique_key)) FILTER (WHERE w.on_conflict IS NOT NULL)
        INTO flows, flow_keys FROM json_populate_recordset(NULL::jobyard.new_workflow, workflows) w;
    END IF;

    BEGIN
        SELECT * INTO keys, contested FROM jobyard.take_keys(batch, flow_keys);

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

        IF contested = '{}' AND left_out = '{}' THEN
            PERFORM jobyard.insert_jobs(batch, keys);
        ELSE
            -- The jobs between two contested ones go in together, so all keep their order.
            place := 0;
            FOR job IN SELECT * FROM json_populate_recordset(NULL::jobyard.new_job, batch) LOOP
                place := place + 1;
                CONTINUE WHEN job.workflow_id = ANY (left_out);
                IF place IS DISTINCT FROM contested[settled + 1] THEN
                    job.unique_key := keys[place];
                    run := run || job;
                    CONTINUE;
                ELSIF cardinality(run) > 0 THEN
                    PERFORM jobyard.insert_jobs(to_json(run));
                    run := '{}';
                END IF;
                settled := settled + 1;
                SELECT * INTO id, outcome FROM jobyard.insert_unique_job(job);
                IF outcome = 'rejected' THEN
                    RAISE SQLSTATE 'JY001';
                ELSIF outcome IS NOT NULL THEN
                    places := places || place;
                    ids := ids || id;
                    outcomes := outcomes || outcome;
                END IF;
            END LOOP;
            PERFORM jobyard.insert_jobs(to_json(run)) WHERE cardinality(run) > 0;
        END IF;
        PERFORM jobyard.start_workflows(workflows, left_out) WHERE workflows IS NOT NULL;
    EXCEPTION WHEN SQLSTATE 'JY001' THEN
        RETURN NEXT;
        RETURN;
    END;

    RETURN QUERY SELECT * FROM unnest(places, ids, outcomes);
END $$;
