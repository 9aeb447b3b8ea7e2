-- An outcome, with its job and what is to become of that. settle_attempts fills it in.
CREATE TYPE jobyard.ending AS (
    -- As in the type `outcome`.
    claim bigint,
    outcome text,
    delay double precision,
    reason text,
    duration double precision,
    max_attempts integer,
    error jsonb,
    trace_id text,
    args json,
    snooze_reason text,
    pause_key_for double precision,
    checkpoints text[],
    unfit_flag text,

    -- The job, as it was claimed.
    address tid,
    id uuid,
    queue text,
    type text,
    release text,
    tenant text,
    limit_key text,
    break_after integer,
    attempt integer,
    earlier_runs integer,  -- NULL if it has had none
    produced boolean,  -- by anything but a schedule
    cancelled boolean,
    run_at timestamptz,
    claimed_at timestamptz,

    started timestamptz,
    ended timestamptz,
    next_state text,
    due timestamptz,
    waits_for text,
    fingerprint text,
    in_brief text  -- the error of a failure or a timeout
);
