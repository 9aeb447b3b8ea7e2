-- The waiting runs that a change of their schedule's queue or type has left behind: no worker takes them, though one
-- takes the schedule's job as it is now. With 'allow', only those that can keep a later run from running.
CREATE FUNCTION jobyard.stranded_runs(schedule_name text) RETURNS SETOF uuid
LANGUAGE plpgsql STABLE AS $$
DECLARE
    s record;
BEGIN
    SELECT job ->> 'queue' AS queue, job ->> 'type' AS type,
           overlap = 'allow' AND rule ->> 'since' IS DISTINCT FROM 'finish' AS free
    INTO s FROM jobyard.schedule WHERE name = schedule_name;
    -- Such runs are the oldest, so a backlog of others makes no tick slower.
    IF EXISTS (
        SELECT FROM (SELECT job_id FROM jobyard.schedule_run WHERE schedule = schedule_name ORDER BY seq LIMIT 50) r
        WHERE (SELECT (j.queue, j.type) <> (s.queue, s.type) FROM jobyard.live_job j WHERE j.id = r.job_id)
    ) AND jobyard.has_worker(s.queue, s.type) THEN
        RETURN QUERY
        SELECT j.id FROM jobyard.live_job j
        WHERE j.id = ANY (ARRAY(SELECT * FROM jobyard.unfinished_runs(schedule_name)))
          AND j.schedule = schedule_name AND j.state NOT IN ('active', 'discarded')
          AND NOT (s.free AND j.group_key IS NULL AND j.unique_key IS NULL)
          AND NOT jobyard.has_worker(j.queue, j.type);
    END IF;
END $$;
