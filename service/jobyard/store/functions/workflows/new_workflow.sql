-- A workflow as enqueue_jobs receives it.
CREATE TYPE jobyard.new_workflow AS (
    id uuid,
    name text,
    steps json,  -- a list of rows of workflow_step
    schedule text,
    turn bigint,
    takes_turns boolean,  -- it starts only when its schedule's earlier runs are at rest
    unique_key text,
    unique_period double precision,
    unique_states text[],  -- of workflows
    on_conflict text
);
