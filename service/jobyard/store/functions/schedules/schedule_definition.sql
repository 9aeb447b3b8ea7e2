-- A schedule as save_schedule and declare_schedules receive it.
CREATE TYPE jobyard.schedule_definition AS (
    name text,
    rule jsonb,
    job json,
    workflow json,
    missed text,
    backfill_window double precision,
    overlap text,
    expires_after double precision,
    tags text[],
    digest text  -- set when it comes from a worker's code
);
