-- Outcomes are counted by adding rows here, so that workers never wait for one another's counters.
CREATE TABLE jobyard.tally (
    at timestamptz NOT NULL,
    queue text COLLATE "C" NOT NULL,
    type text COLLATE "C" NOT NULL,
    completed bigint NOT NULL DEFAULT 0,
    retried bigint NOT NULL DEFAULT 0,
    failed bigint NOT NULL DEFAULT 0,
    cancelled bigint NOT NULL DEFAULT 0,
    timed bigint NOT NULL DEFAULT 0,  -- the number of attempts in the two sums and the two buckets
    duration_seconds double precision NOT NULL DEFAULT 0,
    wait_seconds double precision NOT NULL DEFAULT 0,
    duration_bucket smallint,  -- see time_bucket.sql
    wait_bucket smallint
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = false);

-- Upkeep folds the tally into a row for each point of each chart, so that a chart costs the same however much it
-- sums up. An empty queue or type stands for all of them.
CREATE TABLE jobyard.rollup (
    step interval NOT NULL,
    at timestamptz NOT NULL,
    queue text COLLATE "C" NOT NULL,
    type text COLLATE "C" NOT NULL,
    completed bigint NOT NULL,
    retried bigint NOT NULL,
    failed bigint NOT NULL,
    cancelled bigint NOT NULL,
    durations jsonb NOT NULL,  -- how many attempts fell into each bucket
    waits jsonb NOT NULL,
    PRIMARY KEY (step, at, queue, type)
) WITH (fillfactor = 80);

-- Cancellations since the schema was made, folded from the tally. No one process sees them all.
CREATE TABLE jobyard.queue_total (
    queue text COLLATE "C" PRIMARY KEY,
    cancelled bigint NOT NULL
);

-- Every outcome once, by the minute for at least the last two hours.
CREATE VIEW jobyard.stats AS
SELECT at, queue, type, completed, retried, failed, cancelled FROM jobyard.tally
UNION ALL
SELECT at, queue, type, completed, retried, failed, cancelled FROM jobyard.rollup
WHERE step = '1 minute' AND queue <> '' AND type <> ''
UNION ALL
SELECT at, queue, type, completed, retried, failed, cancelled FROM jobyard.rollup
WHERE step = '2 hours' AND queue <> '' AND type <> '' AND at <= coalesce(
    (SELECT min(at) - interval '2 hours' FROM jobyard.rollup WHERE step = '1 minute'), 'infinity');

-- The last minutes' attempts, by the ten seconds in which they ended and in which they had become due. Arrivals
-- are these and the jobs that still wait, so enqueueing counts nothing.
CREATE TABLE jobyard.flow (
    at timestamptz NOT NULL,
    queue text COLLATE "C" NOT NULL,
    arrived bigint NOT NULL,
    ended bigint NOT NULL,
    PRIMARY KEY (at, queue)
) WITH (fillfactor = 50, vacuum_truncate = false);

CREATE VIEW jobyard.tally_flow AS
SELECT date_bin('10 seconds', event.at, '2000-01-01Z') AS at, queue, event.arrived, event.ended
FROM jobyard.tally, LATERAL (VALUES
    (at, 0, timed),
    (at - (wait_seconds + duration_seconds) / nullif(timed, 0) * interval '1 second', timed, 0)
) event (at, arrived, ended)
WHERE timed > 0;
