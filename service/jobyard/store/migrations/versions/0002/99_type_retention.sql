ALTER TABLE jobyard.history
    -- The seconds for each job type that has a retention of its own. NULL if none has.
    ADD COLUMN by_type jsonb,
    -- While the pruner moves such types' earlier jobs out of the ring: the id that it has got to.
    ADD COLUMN moved_to uuid;

-- Their jobs finish into a slot beside the ring, which is pruned row by row. So no other job pays for its index.
CREATE TABLE jobyard.finished_job_10 PARTITION OF jobyard.finished_job FOR VALUES IN (10)
WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 1000, vacuum_truncate = false);
CREATE INDEX finished_job_10_by_type ON jobyard.finished_job_10 (type, finished_at);
CREATE TABLE jobyard.job_log_10 PARTITION OF jobyard.job_log FOR VALUES IN (10)
WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 1000, vacuum_truncate = false);

-- How the key's last job ended, if its type's retention has taken it from history.
ALTER TABLE jobyard.unique_key ADD COLUMN ended_as text;
