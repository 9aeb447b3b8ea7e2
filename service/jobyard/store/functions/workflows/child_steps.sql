-- The first and the last of a step's children that are in a state, or NULL if none is.
CREATE FUNCTION jobyard.first_child(flow uuid, of_step integer, in_state text) RETURNS integer
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT step FROM jobyard.workflow_step WHERE workflow_id = flow AND parent = of_step AND state = in_state
            ORDER BY workflow_id, parent, state, step LIMIT 1);
END $$;

CREATE FUNCTION jobyard.last_child(flow uuid, of_step integer, in_state text) RETURNS integer
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT step FROM jobyard.workflow_step WHERE workflow_id = flow AND parent = of_step AND state = in_state
            ORDER BY workflow_id DESC, parent DESC, state DESC, step DESC LIMIT 1);
END $$;
