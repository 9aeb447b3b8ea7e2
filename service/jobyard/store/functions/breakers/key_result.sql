-- How an attempt of a job with a limit key ended, as far as that bears on the key's other jobs.
CREATE TYPE jobyard.key_result AS (
    key text,
    job_id uuid,
    claimed_at timestamptz,
    ended_at timestamptz,
    break_after integer,  -- as the job carries it
    error text,  -- set if it failed
    pause_for double precision,  -- set, in seconds, if it snoozed its whole key
    job_type text,
    reason text  -- for that pause
);
