-- How an attempt ended, other than by completing. Times are in seconds.
CREATE TYPE jobyard.outcome AS (
    claim bigint,
    -- failed, timed_out, crashed, snoozed, waited, interrupted, cancelled; or unstarted, which is no attempt
    outcome text,
    delay double precision,  -- until the next attempt
    reason text,  -- why there is no next attempt
    started double precision,  -- after the claim
    duration double precision,
    max_attempts integer,
    error jsonb,
    trace_id text,
    args json,  -- what is left of them, when the handler marked items as done
    snooze_reason text,
    pause_key_for double precision,  -- for a snooze of the whole limit key
    checkpoints text[],  -- those that it waits for or, after a failure, that its next attempt tries again
    unfit_flag text  -- the worker's own, when it could not take the arguments
);
