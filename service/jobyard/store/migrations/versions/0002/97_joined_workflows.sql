ALTER TABLE jobyard.workflow
    -- For a join: the job that started it, its checkpoint's name, and the workflow of which that job is a step.
    ADD COLUMN joined_by uuid,
    ADD COLUMN checkpoint text COLLATE "C",
    ADD COLUMN outer_id uuid,
    -- For a schedule's run: the schedule, and the run's place among its others.
    ADD COLUMN schedule text COLLATE "C",
    ADD COLUMN turn bigint,
    -- Only for a join or a schedule's run: since when nothing of it can run without a retry, nor anything that its
    -- steps have joined. That can be later than its end, because a cancelled workflow's jobs are only told to stop.
    ADD COLUMN rested_at timestamptz,
    -- A digest, as in the table unique_key.
    ADD COLUMN unique_key text COLLATE "C";
CREATE INDEX workflow_joined ON jobyard.workflow (joined_by, finished_at) WHERE joined_by IS NOT NULL;
CREATE INDEX workflow_inner ON jobyard.workflow (outer_id, rested_at) WHERE outer_id IS NOT NULL;
CREATE INDEX workflow_runs ON jobyard.workflow (schedule, turn) WHERE schedule IS NOT NULL AND rested_at IS NULL;
CREATE INDEX workflow_unique_key ON jobyard.workflow (unique_key, state, created_at) WHERE unique_key IS NOT NULL;
