CREATE TABLE jobyard.workflow (
    id uuid PRIMARY KEY,
    name text,
    -- Its root step's. A failed workflow is not finished: retrying the dead letter resumes it.
    state text COLLATE "C" NOT NULL CHECK (state IN ('running', 'failed', 'completed', 'cancelled')),
    created_at timestamptz NOT NULL,
    finished_at timestamptz
);
CREATE INDEX workflow_by_state ON jobyard.workflow (state, id);
CREATE INDEX workflow_finished ON jobyard.workflow (finished_at) WHERE finished_at IS NOT NULL;

-- A workflow is a tree. Steps are numbered from 0, each before its children, so a step and everything
-- inside it are the range from `step` to `last_step`. A batch's children are one parallel step, which
-- holds its members, and then its callbacks.
--
-- Only whoever holds the workflow's lock changes these rows. A step keeps its job's result, so history
-- can drop the job while later steps still need it.
CREATE TABLE jobyard.workflow_step (
    workflow_id uuid NOT NULL,
    step integer NOT NULL,
    last_step integer NOT NULL,
    parent integer,
    previous integer,  -- the step whose results this one reads
    kind text NOT NULL CHECK (kind IN ('job', 'chain', 'parallel', 'batch')),
    callback text CHECK (callback IN ('on_success', 'on_failure', 'on_complete')),
    -- running: released, whether or not a worker has started it. skipped: a callback that does not apply.
    state text COLLATE "C" NOT NULL DEFAULT 'waiting'
        CHECK (state IN ('waiting', 'running', 'failed', 'completed', 'cancelled', 'skipped')),
    job_id uuid,
    type text,
    queue text,
    result json,
    PRIMARY KEY (workflow_id, step)
);
CREATE INDEX workflow_step_children ON jobyard.workflow_step (workflow_id, parent, state, step);

-- "This step's job is now in this state." Whatever ends or revives a step's job adds a row in the same
-- transaction, and locks nothing of the workflow.
CREATE TABLE jobyard.step_event (
    id bigint GENERATED ALWAYS AS IDENTITY,
    workflow_id uuid NOT NULL,
    step integer NOT NULL,
    state text NOT NULL,
    result json,
    PRIMARY KEY (workflow_id, id)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = false);

CREATE TYPE jobyard.step_change AS (workflow_id uuid, step integer, state text, result json);
