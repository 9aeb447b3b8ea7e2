-- Limits that operators have set. A key's row wins over the limit that its jobs carry.
CREATE TABLE jobyard.job_limit (
    scope text COLLATE "C" NOT NULL CHECK (scope IN ('queue', 'key')),
    name text COLLATE "C" NOT NULL,
    concurrency integer,
    rate integer,
    per double precision,  -- seconds
    PRIMARY KEY (scope, name)
);

-- The starts that still count against a rate. A log makes the window exact wherever it is placed.
CREATE TABLE jobyard.rate_use (
    scope text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    at timestamptz NOT NULL,
    starts integer NOT NULL,
    counts_until timestamptz NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 1000, vacuum_truncate = false);
CREATE INDEX rate_use_window ON jobyard.rate_use (scope, name, at);
CREATE INDEX rate_use_spent ON jobyard.rate_use (counts_until);

-- "At this time, see whether the key's throttled jobs can go." A key that has any has a row here.
CREATE TABLE jobyard.limit_wakeup (
    key text COLLATE "C" NOT NULL,
    look_at timestamptz NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = false);
CREATE INDEX limit_wakeup_due ON jobyard.limit_wakeup (look_at);
CREATE INDEX limit_wakeup_key ON jobyard.limit_wakeup (key);
