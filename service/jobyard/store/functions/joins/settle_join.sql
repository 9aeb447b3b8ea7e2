-- Writes how a join has ended into its checkpoint, and wakes its job. The caller has locked the workflow.
-- Only a waiting checkpoint changes, so a failure stays even if an operator has taken the workflow on in spite of it.
-- The checkpoint gets a copy of the result, and needs the workflow no more.
--
-- Returns false if the checkpoint is locked. Its holder may be waiting for another that this transaction has settled.
CREATE FUNCTION jobyard.settle_join(w jobyard.workflow) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    most constant integer := 1048576;
    new_state text := 'failed';
    outcome json;
    size bigint;
    paths json;
BEGIN
    PERFORM FROM jobyard.checkpoint
    WHERE job_id = w.joined_by AND name = w.checkpoint AND workflow_id = w.id AND state = 'waiting' FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN NOT EXISTS (
            SELECT FROM jobyard.checkpoint
            WHERE job_id = w.joined_by AND name = w.checkpoint AND workflow_id = w.id AND state = 'waiting');
    END IF;

    IF w.state <> 'completed' THEN
        outcome := jobyard.join_failure(w);
    ELSE
        -- Measured first, because the whole could be more than PostgreSQL can build.
        size := (SELECT coalesce(sum(bytes), 0) FROM jobyard.result_parts(w.id));
        IF size <= most THEN
            outcome := jobyard.step_result(w.id, 0);
            size := octet_length(outcome::text);
        END IF;
        IF size > most THEN
            -- The type tells it from a failure of the jobs, which a handler might answer with a refund.
            outcome := json_build_object('type', 'CheckpointRefused', 'message', format(
                'The jobs of the join %s have completed, but their results are over the limit of 1 MiB together. Have them '
                'return less, or end the workflow with a step that sums up its parent_results.', to_json(w.checkpoint)));
        ELSE
            new_state := 'completed';
            -- In a path, [] is every item of a list.
            SELECT jsonb_agg(DISTINCT (SELECT coalesce(jsonb_agg('[]'::jsonb), '[]') FROM generate_series(1, p.depth)) || (d.path - 0))
            INTO paths FROM (SELECT DISTINCT type, depth FROM jobyard.result_parts(w.id)) p
            JOIN jobyard.declared_secret d ON d.type = p.type AND d.path ->> 0 = 'result';
        END IF;
    END IF;
    UPDATE jobyard.checkpoint SET state = new_state, value = outcome, secrets = paths, finished_at = jobyard.clock()
    WHERE job_id = w.joined_by AND name = w.checkpoint;
    PERFORM jobyard.wake_waiting(ARRAY[w.joined_by]);
    RETURN true;
END $$;
