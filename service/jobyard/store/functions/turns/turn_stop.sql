-- A tenant that has jobs waiting, as one stop of the round. Jobs with no tenant are a stop too.
CREATE TYPE jobyard.turn_stop AS (
    spot bigint,
    tenant text COLLATE "C",
    weight double precision,
    room integer,  -- how many of its jobs may start: 0 while it is paused, and NULL if it has no limit
    frees_at timestamptz,  -- when its rate allows another start, if that is used up
    round bigint,  -- of its next turn
    head tid,  -- its first job, until that has been tried
    run_at timestamptz,  -- Its other jobs come after these two.
    seq bigint
);
