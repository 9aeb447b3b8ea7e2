-- Each failure writes a job's attempts again. With PostgreSQL's default method, compressing them soon costs several
-- times as much as all the rest. Stored values stay as they are.
DO $$
BEGIN
    ALTER TABLE jobyard.live_job ALTER COLUMN attempts SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    NULL;  -- The server was built without it.
END $$;
