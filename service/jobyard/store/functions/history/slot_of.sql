-- The slot of history for a job that finishes now, given the row of `history`. The planner inlines it.
CREATE FUNCTION jobyard.slot_of(job_type text, current_slot smallint, by_type jsonb) RETURNS smallint
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN by_type ? job_type THEN 10::smallint ELSE current_slot END
$$;
