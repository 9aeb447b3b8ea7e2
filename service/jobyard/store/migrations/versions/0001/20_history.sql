-- History is a ring of partitions. One takes the finished jobs of a stretch of time, and is
-- truncated once all of them are past retention. So pruning leaves no dead rows, and no
-- partition can be missing when a job finishes.
CREATE TABLE jobyard.finished_job (
    id uuid NOT NULL,
    seq bigint NOT NULL,
    created_at timestamptz NOT NULL,
    run_at timestamptz NOT NULL,
    expires_at timestamptz,
    -- started_at, worker and trace_id describe the attempt that completed the job.
    started_at timestamptz,
    finished_at timestamptz NOT NULL,
    workflow_id uuid,
    step integer,
    attempt integer NOT NULL,
    crashes integer NOT NULL,
    priority smallint NOT NULL,
    slot smallint NOT NULL,
    restart_after_crash boolean,
    lock_on_failure boolean NOT NULL,
    state text COLLATE "C" NOT NULL,
    type text COLLATE "C" NOT NULL,
    queue text COLLATE "C" NOT NULL,
    group_key text COLLATE "C",
    unique_key text COLLATE "C",
    schedule text COLLATE "C",
    limit_key text COLLATE "C",
    flags text[],
    reason text,
    worker text,
    trace_id text,
    args json NOT NULL,
    meta json,
    options json,
    result json,
    attempts jsonb,
    progress json,
    saved json
) PARTITION BY LIST (slot);

CREATE INDEX finished_job_id ON jobyard.finished_job (id);
CREATE INDEX finished_job_not_completed ON jobyard.finished_job (state, id) WHERE state <> 'completed';

CREATE TABLE jobyard.history_slot (
    slot smallint PRIMARY KEY,
    -- No job in the slot finished later than this. NULL: the slot is empty, or is being filled.
    newest_at timestamptz
);

DO $$
BEGIN
    FOR n IN 0..9 LOOP
        EXECUTE format(
            'CREATE TABLE jobyard.finished_job_%1$s PARTITION OF jobyard.finished_job FOR VALUES IN (%1$s)', n);
        INSERT INTO jobyard.history_slot (slot) VALUES (n);
    END LOOP;
END $$;

CREATE TABLE jobyard.history (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    retention interval NOT NULL DEFAULT '168 hours',
    current_slot smallint NOT NULL DEFAULT 0,
    opened_at timestamptz NOT NULL DEFAULT now()
);
INSERT INTO jobyard.history DEFAULT VALUES;
