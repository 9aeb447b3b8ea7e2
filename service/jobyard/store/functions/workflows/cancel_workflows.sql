-- Ends workflows, and all that their steps have joined: nothing more of them starts, callbacks included, and their running
-- jobs are told to stop. Their dead letters stay, but retry_jobs refuses them. The caller sets a short lock_timeout.
CREATE FUNCTION jobyard.cancel_workflows(flows uuid[]) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off AS $$
DECLARE
    flow uuid;
BEGIN
    FOR flow IN SELECT unnest(jobyard.lock_workflows_within(flows)) LOOP
        PERFORM jobyard.advance_workflow_fully(flow);
        PERFORM jobyard.end_workflow(flow);
        PERFORM jobyard.apply_events(ARRAY[flow]);
    END LOOP;
END $$;
