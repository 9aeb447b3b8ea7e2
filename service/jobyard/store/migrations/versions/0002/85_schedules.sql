-- The names of the schedules in a worker's code and settings file, whether or not it registers them.
ALTER TABLE jobyard.worker ADD COLUMN schedules text[];

-- The overtaken run that was last kept as a dead letter.
ALTER TABLE jobyard.schedule ADD COLUMN dead_letter uuid;

-- For a schedule whose call is a workflow: its "plan", a new_workflow, its "jobs", both with no ids, and a "summary" for
-- people. The column job then has the first of those jobs.
ALTER TABLE jobyard.schedule ADD COLUMN workflow json;
-- The run's job_id is a workflow's.
ALTER TABLE jobyard.schedule_run ADD COLUMN is_workflow boolean NOT NULL DEFAULT false;
