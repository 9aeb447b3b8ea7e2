-- Asks upkeep to 'look' at these workflows, or to 'cancel' them, once this transaction has committed. It locks nothing,
-- and NULLs are ignored. Such an event has the step -1, since it is about no step.
CREATE FUNCTION jobyard.wake_workflows(flows uuid[], request text DEFAULT 'look') RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM jobyard.note_steps(ARRAY(SELECT (flow, -1, request, NULL)::jobyard.step_change FROM unnest(flows) flow));
END $$;
