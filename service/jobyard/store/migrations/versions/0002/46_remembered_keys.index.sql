-- Finds every form of a finished job's key, when the job is erased or leaves history early.
CREATE INDEX unique_key_of_job ON jobyard.unique_key (job_id) WHERE counts_when_finished;
