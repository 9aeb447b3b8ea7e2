-- Outcomes are counted by adding rows here, so that workers never wait for one another's counters.
CREATE TABLE jobyard.tally (
    at timestamptz NOT NULL,
    queue text COLLATE "C" NOT NULL,
    type text COLLATE "C" NOT NULL,
    completed bigint NOT NULL DEFAULT 0,
    retried bigint NOT NULL DEFAULT 0,
    failed bigint NOT NULL DEFAULT 0,
    cancelled bigint NOT NULL DEFAULT 0,
    timed bigint NOT NULL DEFAULT 0,  -- the number of attempts in the two sums
    duration_seconds double precision NOT NULL DEFAULT 0,
    wait_seconds double precision NOT NULL DEFAULT 0
) WITH (vacuum_truncate = false);

-- Upkeep folds the tally into one row for each minute, queue and type.
CREATE TABLE jobyard.rollup (LIKE jobyard.tally INCLUDING DEFAULTS, PRIMARY KEY (at, queue, type));

CREATE VIEW jobyard.stats AS SELECT * FROM jobyard.rollup UNION ALL SELECT * FROM jobyard.tally;
