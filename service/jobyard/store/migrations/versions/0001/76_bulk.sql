-- An action on many jobs. The jobs are chosen once, when they are counted, so none that comes later can join them.
CREATE TABLE jobyard.bulk (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    action text NOT NULL CHECK (action IN ('retry', 'run_now', 'cancel', 'delete')),
    -- counted: it waits for a confirmation. trial: it waits to see how the first few fare. failed: they failed.
    state text NOT NULL DEFAULT 'counted' CHECK (state IN ('counted', 'trial', 'running', 'done', 'stopped', 'failed')),
    about text NOT NULL,  -- which jobs, in words
    total integer NOT NULL,
    makeup jsonb NOT NULL,  -- how many were in each state, locked a group or were steps of workflows
    partial boolean NOT NULL,  -- more jobs match than it took
    trial_size integer NOT NULL,
    trial_ids uuid[] NOT NULL DEFAULT '{}',
    rate double precision,  -- jobs a second
    entry jsonb,  -- for the audit trail: who confirmed it, and why
    audit_id bigint,
    stopped_by text,
    handled integer NOT NULL DEFAULT 0,
    changed integer NOT NULL DEFAULT 0,
    skipped jsonb NOT NULL DEFAULT '{}',  -- for each reason, a count and the first few ids
    counted_at timestamptz NOT NULL,
    started_at timestamptz,
    next_at timestamptz,
    ended_at timestamptz
);

-- Its jobs in order, each as it was when counted. A row goes when it has been dealt with.
CREATE TABLE jobyard.bulk_batch (
    bulk_id bigint REFERENCES jobyard.bulk ON DELETE CASCADE,
    first integer,  -- how many jobs come before these
    ids uuid[] NOT NULL,
    ended timestamptz[] NOT NULL,  -- 'infinity' for an unfinished job
    attempts integer[] NOT NULL,
    PRIMARY KEY (bulk_id, first)
);
