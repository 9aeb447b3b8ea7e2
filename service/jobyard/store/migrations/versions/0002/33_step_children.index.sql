-- Partial, so that only a search by parent can use it. Statistics from an empty table made the whole index look as good
-- as the primary key, and each look-up of one step then read all of its workflow.
CREATE INDEX workflow_step_by_parent ON jobyard.workflow_step (workflow_id, parent, state, step) WHERE parent IS NOT NULL;
