-- Where the scans of a limit key's running jobs and of its line may begin: see functions/limits/move_bookmarks.sql.
-- A key has one row at most. Each change is a new row with a higher number, which is found without passing the dead ones.
CREATE TABLE jobyard.key_bookmark (
    key text COLLATE "C",
    number bigint GENERATED ALWAYS AS IDENTITY,
    moved_at timestamptz NOT NULL,
    queue text COLLATE "C" NOT NULL,
    no_tenant boolean NOT NULL,
    rank smallint NOT NULL,  -- the priority, negated as in the indexes
    run_at timestamptz NOT NULL,
    seq bigint NOT NULL,
    PRIMARY KEY (key, number)
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 1000, vacuum_truncate = false);

-- The jobs that upkeep has taken out of the key's line, and that no worker had claimed when it last looked.
ALTER TABLE jobyard.limit_wakeup ADD COLUMN released uuid[];
