-- What a job's checkpoints and unreceived messages hold, for a masker: a list of [value, paths to its secrets], or NULL if
-- it has no checkpoint. Whatever else the job stores may quote these. So that a long loop slows no page, it takes from each
-- end 250 that declare a secret, and 50 small ones that may only look as if they had one.
CREATE FUNCTION jobyard.kept_values(of_job uuid) RETURNS json
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM jobyard.checkpoint WHERE job_id = of_job) THEN
        RETURN NULL;
    END IF;
    RETURN (
        SELECT coalesce(json_agg(json_build_array(value, secrets)), '[]') FROM (
            SELECT value, secrets FROM jobyard.checkpoint WHERE job_id = of_job AND name = ANY (ARRAY(
                SELECT name FROM (
                    SELECT name, secrets IS NOT NULL AS declares, row_number() OVER alike AS place,
                           count(*) OVER (PARTITION BY secrets IS NULL) AS total
                    FROM jobyard.checkpoint
                    WHERE job_id = of_job AND value IS NOT NULL AND (secrets IS NOT NULL OR pg_column_size(value) < 2000)
                    WINDOW alike AS (PARTITION BY secrets IS NULL ORDER BY number)
                ) kept WHERE least(place, total + 1 - place) <= CASE WHEN declares THEN 250 ELSE 50 END))
            UNION ALL
            (SELECT data, secrets FROM jobyard.message
             WHERE job_id = of_job AND received_by IS NULL AND secrets IS NOT NULL LIMIT 250)
        ) known);
END $$;
