-- The arguments of one call to drop_steps.
CREATE TYPE jobyard.step_range AS (flow uuid, from_step integer, to_step integer, new_state text);
