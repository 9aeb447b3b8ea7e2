CREATE INDEX workflow_joined ON jobyard.workflow (joined_by, finished_at) WHERE joined_by IS NOT NULL;
CREATE INDEX workflow_inner ON jobyard.workflow (outer_id, rested_at) WHERE outer_id IS NOT NULL;
CREATE INDEX workflow_runs ON jobyard.workflow (schedule, turn) WHERE schedule IS NOT NULL AND rested_at IS NULL;
CREATE INDEX workflow_unique_key ON jobyard.workflow (unique_key, state, created_at) WHERE unique_key IS NOT NULL;

-- Partial, so that only a search by parent can use it. Statistics from an empty table made the whole index look as good
-- as the primary key, and each look-up of one step then read all of its workflow.
CREATE INDEX workflow_step_by_parent ON jobyard.workflow_step (workflow_id, parent, state, step) WHERE parent IS NOT NULL;
