-- Each only attaches the indexes that the partitions have already.
CREATE INDEX IF NOT EXISTS finished_job_tagged ON jobyard.finished_job USING gin (tags) WITH (fastupdate = off) WHERE tags IS NOT NULL;
CREATE INDEX IF NOT EXISTS finished_job_by_parent ON jobyard.finished_job (parent_id, id) WHERE parent_id IS NOT NULL;
CREATE INDEX IF NOT EXISTS finished_job_by_tenant ON jobyard.finished_job (tenant, id) WHERE tenant IS NOT NULL;
CREATE INDEX IF NOT EXISTS finished_job_odd_id ON jobyard.finished_job (id, created_at) WHERE jobyard.has_odd_id(id, created_at);
CREATE INDEX IF NOT EXISTS finished_job_tried ON jobyard.finished_job
    (id, jobyard.attempt_end(attempts, 0), greatest(jobyard.attempt_end(attempts, -1), finished_at))
    WHERE attempts IS NOT NULL;
CREATE INDEX IF NOT EXISTS finished_job_completed ON jobyard.finished_job (finished_at) WHERE state = 'completed';
