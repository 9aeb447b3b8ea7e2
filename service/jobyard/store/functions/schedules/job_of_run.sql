-- A schedule's job, or one of its workflow's, as it is enqueued for a tick.
CREATE FUNCTION jobyard.job_of_run(s jobyard.schedule, job jobyard.new_job, new_id uuid, intended timestamptz)
RETURNS jobyard.new_job
LANGUAGE plpgsql AS $$
BEGIN
    job.id := new_id;
    job.schedule := s.name;
    IF s.tags <> '{}' THEN
        job.tags := (jobyard.each_tag_once(job.tags || s.tags))[1:100];
    END IF;
    job.options := coalesce(job.options::jsonb, '{}') || jsonb_build_object('intended_at', intended);
    job.expires_at := jobyard.due_time(NULL, job.delay) + s.expires_after * interval '1 second';
    RETURN job;
END $$;
