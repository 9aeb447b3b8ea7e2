-- "Look at this group." Rows are only added and taken, so a producer never locks anything of a group.
CREATE TABLE jobyard.group_wakeup (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    group_key text COLLATE "C" NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = false);

-- The row that producers of one unique key take turns on, and the last job made under that key.
-- Claims, retries and rescues never touch it.
CREATE TABLE jobyard.unique_key (
    key text COLLATE "C" PRIMARY KEY,
    job_id uuid,
    created_at timestamptz,
    counts_when_finished boolean NOT NULL DEFAULT false,
    keep_until timestamptz NOT NULL
);
CREATE INDEX unique_key_keep_until ON jobyard.unique_key (keep_until);
