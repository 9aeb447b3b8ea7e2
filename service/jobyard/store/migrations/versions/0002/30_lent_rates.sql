-- The rate that these starts' jobs carried. While they count, it also holds the key's jobs that carry none.
ALTER TABLE jobyard.rate_use ADD COLUMN IF NOT EXISTS carried_rate integer;
-- How many of these starts were given back, by jobs that were handed back.
ALTER TABLE jobyard.rate_use ADD COLUMN IF NOT EXISTS refunded integer NOT NULL DEFAULT 0;
