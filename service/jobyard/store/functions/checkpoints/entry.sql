-- A checkpoint that a handler has reached: the result or the error of a run, or a wait.
CREATE TYPE jobyard.entry AS (
    name text,
    kind text,
    value text,  -- JSON, as text: a JSON null would become SQL's
    secrets text,  -- likewise. A receive has those that its type declares.
    ran_for double precision,  -- in seconds, up to now
    seconds double precision,  -- that a wait lasts at most, from when it begins
    until timestamptz,  -- in place of those
    message text
);
