-- Whom a job is for. The tenants of a queue take turns.
ALTER TABLE jobyard.live_job ADD COLUMN IF NOT EXISTS tenant text COLLATE "C";
ALTER TABLE jobyard.finished_job ADD COLUMN IF NOT EXISTS tenant text COLLATE "C";
