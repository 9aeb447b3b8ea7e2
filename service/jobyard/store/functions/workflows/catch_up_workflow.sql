-- Moves one workflow on now, for a caller that must see the effect of what it has just done.
CREATE FUNCTION jobyard.catch_up_workflow(flow uuid) RETURNS void
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan SET lock_timeout = '500ms' AS $$
BEGIN
    PERFORM FROM jobyard.workflow WHERE id = flow FOR UPDATE;
    IF FOUND THEN
        PERFORM jobyard.apply_events(ARRAY[flow]);
    END IF;
END $$;
