ALTER TABLE jobyard.rate_use
    -- Whose starts these are, so that a job which is handed back can give back its own.
    ADD COLUMN job_ids uuid[],
    -- The running total of this limit's starts before this row. Refunds do not change it.
    ADD COLUMN earlier bigint NOT NULL DEFAULT 0;

UPDATE jobyard.rate_use u SET earlier = counted.total - u.starts
FROM (SELECT ctid AS address, sum(starts) OVER (PARTITION BY scope, name ORDER BY at, ctid) AS total FROM jobyard.rate_use) counted
WHERE u.ctid = counted.address;
