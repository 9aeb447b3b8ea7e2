ALTER TABLE jobyard.bulk
    DROP CONSTRAINT bulk_action_check,
    ADD CONSTRAINT bulk_action_check CHECK (action IN ('retry', 'run_now', 'cancel', 'delete', 'erase')),
    -- What `about` becomes once the action is confirmed. It quotes no search, no error and nothing that is to be erased.
    ADD COLUMN kept_about text,
    -- Only until an erasure has ended: its "tag" or "tenant" and how `about` "words" that, and the limit keys that
    -- only its jobs have.
    ADD COLUMN subject jsonb,
    ADD COLUMN own_keys text[],
    ADD COLUMN remaining integer NOT NULL DEFAULT 0;  -- how many jobs of the subject there were at that end, up to 10,000
