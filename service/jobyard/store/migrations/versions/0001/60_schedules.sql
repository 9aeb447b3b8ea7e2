CREATE SEQUENCE jobyard.schedule_revision;

CREATE TABLE jobyard.schedule (
    name text COLLATE "C" PRIMARY KEY,
    -- Every write takes a new one. A plan is carried out only on the revision that it was made from.
    revision bigint NOT NULL DEFAULT nextval('jobyard.schedule_revision'),
    created_at timestamptz NOT NULL,

    rule jsonb NOT NULL,
    job json NOT NULL,  -- a new_job with no id
    missed text NOT NULL CHECK (missed IN ('run_once', 'skip', 'backfill')),
    backfill_window double precision,
    overlap text NOT NULL CHECK (overlap IN ('skip', 'allow', 'queue', 'cancel')),
    expires_after double precision,
    tags text[] NOT NULL,

    -- For a schedule from code: its rule there, the digest of its definition, and those that it replaced.
    declared_rule jsonb,
    digest text,
    earlier_digests text[] NOT NULL DEFAULT '{}',
    -- A deleted schedule from code keeps its row, so that an old release cannot bring it back.
    deleted boolean NOT NULL DEFAULT false,
    paused_until timestamptz,  -- 'infinity': until it is resumed
    stopped_at timestamptz,  -- when it was last paused or deleted

    -- No tick up to this time will fire. It never goes back, whatever the clock does.
    settled_to timestamptz NOT NULL,
    next_at timestamptz,  -- NULL until a scheduler has worked it out
    look_at timestamptz,  -- when a scheduler next has something to do for it
    ended boolean NOT NULL DEFAULT false,
    problem text,

    fired_runs bigint NOT NULL DEFAULT 0,
    missed_runs bigint NOT NULL DEFAULT 0,
    skipped_runs bigint NOT NULL DEFAULT 0,
    last_lateness double precision NOT NULL DEFAULT 0,
    succeeded_at timestamptz  -- the last success among the runs that have been forgotten
);
CREATE INDEX schedule_look_at ON jobyard.schedule (look_at) WHERE look_at IS NOT NULL;

-- Which workers have which schedules in their code.
CREATE TABLE jobyard.schedule_declaration (
    name text COLLATE "C",
    worker_id bigint,
    digest text NOT NULL,
    PRIMARY KEY (name, worker_id)
);

-- A schedule's last ten runs, and older ones that are unfinished. Finishing a job writes nothing here:
-- while `state` is NULL, the job itself says how the run stands.
CREATE TABLE jobyard.schedule_run (
    schedule text COLLATE "C" REFERENCES jobyard.schedule ON DELETE CASCADE,
    seq bigint GENERATED ALWAYS AS IDENTITY,
    job_id uuid NOT NULL,
    intended_at timestamptz NOT NULL,
    fired_at timestamptz NOT NULL,
    manual boolean NOT NULL,
    state text,
    finished_at timestamptz,
    PRIMARY KEY (schedule, seq)
);

-- Runs take note of how their jobs ended before history forgets. So a job that is gone, and left no note,
-- can only have been a dead letter that was deleted.
CREATE FUNCTION jobyard.remember_runs() RETURNS trigger
LANGUAGE plpgsql SET jit = off AS $$
BEGIN
    EXECUTE format(
        'UPDATE jobyard.schedule_run r SET state = f.state, finished_at = f.finished_at
         FROM %s f WHERE r.state IS NULL AND f.id = r.job_id', TG_RELID::regclass);
    RETURN NULL;
END $$;

DO $$
DECLARE
    part regclass;
BEGIN
    FOR part IN SELECT inhrelid FROM pg_inherits WHERE inhparent = 'jobyard.finished_job'::regclass LOOP
        EXECUTE format(
            'CREATE TRIGGER remember_runs BEFORE TRUNCATE ON %s EXECUTE FUNCTION jobyard.remember_runs()', part);
    END LOOP;
END $$;

CREATE TYPE jobyard.schedule_definition AS (
    name text,
    rule jsonb,
    job json,
    missed text,
    backfill_window double precision,
    overlap text,
    expires_after double precision,
    tags text[],
    digest text  -- set when it comes from a worker's code
);

-- What a scheduler has worked out for one schedule.
CREATE TYPE jobyard.schedule_plan AS (
    name text,
    revision bigint,
    settled_to timestamptz,
    next_at timestamptz,
    look_at timestamptz,
    ticks timestamptz[],
    job_ids uuid[],
    backfill boolean,
    missed bigint,
    ended boolean,
    problem text
);
