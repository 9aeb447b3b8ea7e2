-- Whether a job is partway through its handler. Such a job counts as running, since other arguments would not fit what
-- it has kept, and a cancel would leave its work half done.
CREATE FUNCTION jobyard.has_checkpoints(job uuid) RETURNS boolean
LANGUAGE sql STABLE AS $$ SELECT EXISTS (SELECT FROM jobyard.checkpoint WHERE job_id = job) $$;
