-- Gives a job type a retention of its own or, with NULL, the general one again. It also holds for jobs that have finished.
CREATE FUNCTION jobyard.set_type_retention(job_type text, seconds double precision, OUT changed boolean, OUT was double precision)
LANGUAGE plpgsql AS $$
BEGIN
    SELECT by_type ->> job_type INTO was FROM jobyard.history FOR UPDATE;
    changed := was IS DISTINCT FROM seconds;
    UPDATE jobyard.history
    SET by_type = nullif(jsonb_strip_nulls(coalesce(by_type, '{}') || jsonb_build_object(job_type, seconds)), '{}'),
        moved_to = CASE WHEN was IS NULL THEN '00000000-0000-0000-0000-000000000000' ELSE moved_to END
    WHERE changed;
END $$;
