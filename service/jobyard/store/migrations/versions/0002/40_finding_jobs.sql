-- A job's tags, and the job whose handler made it.
ALTER TABLE jobyard.live_job ADD COLUMN IF NOT EXISTS tags text[] COLLATE "C", ADD COLUMN IF NOT EXISTS parent_id uuid;
ALTER TABLE jobyard.finished_job ADD COLUMN IF NOT EXISTS tags text[] COLLATE "C", ADD COLUMN IF NOT EXISTS parent_id uuid;

-- Indexes are built on these two, so they belong to no function set.

-- An id's first four bytes count time in steps of 65.536 s, by its producer's clock. It is odd if that is not the step
-- in which the job was enqueued. Every job pays for this, and a finer comparison costs twice as much.
CREATE OR REPLACE FUNCTION jobyard.has_odd_id(id uuid, created_at timestamptz) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT substr(uuid_send(id), 1, 4)
           <> int4send(floor(date_part('epoch', created_at - timestamptz '1970-01-01Z') / 65.536)::integer)
$$;

-- When an attempt ended. JSON holds the time in ISO 8601 with an offset, so no setting changes what is read.
-- As SQL it could not be inlined, and would be planned again for every statement.
CREATE OR REPLACE FUNCTION jobyard.attempt_end(attempts jsonb, place integer) RETURNS timestamptz
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    RETURN (attempts -> place ->> 'finished_at')::timestamptz;
END $$;
