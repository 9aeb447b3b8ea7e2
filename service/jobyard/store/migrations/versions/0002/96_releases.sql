-- The version of the user's code: that a worker runs, and that made a job's last attempt.
ALTER TABLE jobyard.worker ADD COLUMN release text COLLATE "C";
ALTER TABLE jobyard.live_job ADD COLUMN release text COLLATE "C";
ALTER TABLE jobyard.finished_job ADD COLUMN release text COLLATE "C";

-- When a release's first worker started, and when it came back after another release.
CREATE TABLE jobyard.deploy (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at timestamptz NOT NULL,
    release text COLLATE "C" NOT NULL,
    rollback boolean NOT NULL
);

ALTER TABLE jobyard.tally
    ADD COLUMN release text COLLATE "C",
    ADD COLUMN arrived bigint NOT NULL DEFAULT 0,  -- how many were the first run of their job
    ADD COLUMN produced boolean NOT NULL DEFAULT false,  -- not all of those came from a schedule
    -- These three are for failed attempts of one cause. `error` is that of any one of them.
    ADD COLUMN first_error boolean NOT NULL DEFAULT false,
    ADD COLUMN fingerprint text COLLATE "C",
    ADD COLUMN error text,
    -- A row that has any of the rest is for one attempt.
    ADD COLUMN snoozed boolean NOT NULL DEFAULT false,
    ADD COLUMN snooze_reason text,
    ADD COLUMN snoozed_key text;

-- Each job type's past by release, in minutes, hours and days. type_tally.sql explains the columns.
CREATE TABLE jobyard.type_rollup (
    step interval NOT NULL,
    at timestamptz NOT NULL,
    type text COLLATE "C" NOT NULL,
    release text COLLATE "C" NOT NULL,
    queue text COLLATE "C" NOT NULL,
    completed bigint NOT NULL DEFAULT 0,
    errors bigint NOT NULL DEFAULT 0,
    first_errors bigint NOT NULL DEFAULT 0,
    failed bigint NOT NULL DEFAULT 0,
    snoozed bigint NOT NULL DEFAULT 0,
    arrived bigint NOT NULL DEFAULT 0,
    minutes bigint NOT NULL DEFAULT 0,
    seconds double precision NOT NULL DEFAULT 0,
    logs double precision NOT NULL DEFAULT 0,
    log_squares double precision NOT NULL DEFAULT 0,
    first_at timestamptz,
    last_at timestamptz,
    durations jsonb NOT NULL DEFAULT '{}',
    causes jsonb NOT NULL DEFAULT '{}',
    snooze_reasons jsonb NOT NULL DEFAULT '{}',
    snoozed_keys jsonb NOT NULL DEFAULT '{}',
    PRIMARY KEY (step, at, type, release, queue)
) WITH (fillfactor = 80);

-- When, and in which release, each cause of failed attempts first appeared. It outlasts the jobs.
CREATE TABLE jobyard.cause (
    type text COLLATE "C" NOT NULL,
    fingerprint text COLLATE "C" NOT NULL,
    error text NOT NULL,  -- the latest, in brief
    first_at timestamptz NOT NULL,
    first_release text COLLATE "C",
    last_at timestamptz NOT NULL,
    PRIMARY KEY (type, fingerprint)
) WITH (fillfactor = 80);
CREATE INDEX cause_fingerprint ON jobyard.cause (fingerprint);
