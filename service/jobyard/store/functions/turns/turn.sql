-- A job that take_turns has picked, and where the round stands after it.
CREATE TYPE jobyard.turn AS (
    address tid,
    limited boolean,  -- its tenant has a concurrency or a rate
    priority smallint,
    round bigint,
    spot bigint,
    remaining bigint,  -- how many more jobs its tenant may start in this turn
    run_at timestamptz,
    seq bigint
);
