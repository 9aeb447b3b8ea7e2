ALTER TABLE jobyard.workflow
    -- For a join: the job that started it, its checkpoint's name, and the workflow of which that job is a step.
    ADD COLUMN IF NOT EXISTS joined_by uuid,
    ADD COLUMN IF NOT EXISTS checkpoint text COLLATE "C",
    ADD COLUMN IF NOT EXISTS outer_id uuid,
    -- For a schedule's run: the schedule, and the run's place among its others.
    ADD COLUMN IF NOT EXISTS schedule text COLLATE "C",
    ADD COLUMN IF NOT EXISTS turn bigint,
    -- Only for a join or a schedule's run: since when nothing of it can run without a retry, nor anything that its
    -- steps have joined. That can be later than its end, because a cancelled workflow's jobs are only told to stop.
    ADD COLUMN IF NOT EXISTS rested_at timestamptz,
    -- A digest, as in the table unique_key.
    ADD COLUMN IF NOT EXISTS unique_key text COLLATE "C";
