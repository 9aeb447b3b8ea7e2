-- Pauses of queues, limit keys and tenants. A row stays for a while after its time is up, so read current_pause.
CREATE TABLE jobyard.pause (
    scope text COLLATE "C" NOT NULL CHECK (scope IN ('queue', 'key', 'tenant')),
    name text COLLATE "C" NOT NULL,
    paused_at timestamptz NOT NULL,
    paused_until timestamptz,  -- NULL: until it is resumed
    changed_at timestamptz,  -- when it began, got longer or got another reason
    paused_by text,
    reason text,
    job_id uuid,  -- the job whose handler asked for it; NULL if an operator did
    PRIMARY KEY (scope, name)
);
CREATE INDEX pause_ending ON jobyard.pause (paused_until);

INSERT INTO jobyard.pause
SELECT 'queue', name, paused_at, paused_until, pause_changed_at, paused_by, pause_reason
FROM jobyard.queue WHERE paused_at IS NOT NULL;
ALTER TABLE jobyard.queue
    DROP COLUMN paused_at, DROP COLUMN paused_until, DROP COLUMN pause_changed_at, DROP COLUMN paused_by,
    DROP COLUMN pause_reason;

-- The circuit breaker of each key whose last attempt failed. A healthy key has no row.
CREATE TABLE jobyard.breaker (
    key text COLLATE "C" PRIMARY KEY,
    failures integer NOT NULL,  -- in a row
    break_after integer NOT NULL,  -- as it was at the last failure
    failed_at timestamptz NOT NULL,
    last_error text,  -- its type and the first line of its message
    job_id uuid NOT NULL,  -- the job that had that error
    opened_at timestamptz,  -- NULL while it is closed, as is the next
    next_probe_at timestamptz,  -- at the earliest: a probe that is still running is waited for
    probes integer NOT NULL DEFAULT 0,  -- started since it opened
    -- A success from then on removes this row. It is the first failure's time, and once open, the first probe's.
    counts_from timestamptz NOT NULL DEFAULT now()
) WITH (fillfactor = 70);
ALTER TABLE jobyard.job_limit ADD COLUMN break_after integer;
-- For a key that has a breaker, when an attempt of it last succeeded.
ALTER TABLE jobyard.limit_wakeup ADD COLUMN succeeded_at timestamptz;

-- What a handler or a breaker did comes via 'worker'. Old rows passed a narrower check, so they need no scan.
ALTER TABLE jobyard.audit
    DROP CONSTRAINT audit_via_check,
    ADD CONSTRAINT audit_via_check CHECK (via IN ('console', 'api', 'cli', 'python', 'sql', 'worker')) NOT VALID;
