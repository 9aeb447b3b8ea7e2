-- A job as enqueue_jobs receives it. NULL means the default.
CREATE TYPE jobyard.new_job AS (
    id uuid,
    type text,
    queue text,
    args json,
    priority smallint,
    delay double precision,
    run_at timestamptz,
    expires_at timestamptz,
    meta json,
    options json,
    restart_after_crash boolean,
    group_key text,
    lock_on_failure boolean,
    schedule text,
    limit_key text,
    flags text[],
    workflow_id uuid,
    step integer,
    held boolean,  -- it waits for release_jobs
    unique_key text,
    unique_by json,  -- with no explicit key: the values that make two jobs the same
    unique_period double precision,
    unique_states text[],
    on_conflict text
);

-- How an attempt ended, other than by completing. Times are in seconds.
CREATE TYPE jobyard.outcome AS (
    claim bigint,
    -- failed, timed_out, crashed, snoozed, interrupted, cancelled; or unstarted, which is no attempt
    outcome text,
    delay double precision,  -- until the next attempt
    reason text,  -- why there is no next attempt
    started double precision,  -- after the claim
    duration double precision,
    max_attempts integer,
    error jsonb,
    trace_id text,
    args json  -- what is left of them, when the handler marked items as done
);
