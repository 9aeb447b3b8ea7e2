-- The pauses that are in force. Nothing has to end a pause when its time is up, because every reader asks here.
CREATE VIEW jobyard.current_pause AS
SELECT scope, name, paused_at, paused_until, changed_at, paused_by, reason, job_id
FROM jobyard.pause WHERE paused_until IS NULL OR paused_until > jobyard.clock();
