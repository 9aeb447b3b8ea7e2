-- Adds a request's items to the list of a waiting job that the caller has locked. Returns false when they need a job
-- of their own, because this one would not treat them as their request asks.
-- A transaction's first 100 appends are written at once. Later ones wait in pending_append until it commits.
CREATE FUNCTION jobyard.append_to_job(target uuid, job jobyard.new_job) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    more constant text := substr(left(job.args ->> (job.options ->> 'items'), -1), 2);
    earlier constant integer := coalesce(nullif(current_setting('jobyard_appends.written', true), ''), '0');
    at_once constant boolean := earlier < 100;
    pending_bytes integer := 0;
    due constant timestamptz := jobyard.due_time(job.run_at, job.delay);
    slack constant interval := jobyard.elapsed() + interval '0.1 s';
    waiting jobyard.live_job;
    all_tags text[];
BEGIN
    SELECT * INTO waiting FROM jobyard.live_job WHERE id = target;
    IF NOT at_once THEN
        pending_bytes := coalesce((
            SELECT bytes_before + octet_length(items) + 1 FROM jobyard.pending_append WHERE job_id = target
            ORDER BY bytes_before DESC LIMIT 1), 0);
    END IF;

    -- A job that has started may have used attempts, or saved how far it got.
    IF waiting.attempts IS NOT NULL OR waiting.attempt > 0
       OR octet_length(waiting.args::text) + pending_bytes + octet_length(more) + 1 > 1048576 THEN
        RETURN false;
    END IF;

    -- The job does the work of every request, so it is found by the tags of each.
    all_tags := CASE WHEN job.tags IS NULL OR job.tags <@ waiting.tags THEN waiting.tags
                     ELSE jobyard.each_tag_once(waiting.tags || job.tags) END;
    IF cardinality(all_tags) > 100 THEN
        RETURN false;
    END IF;

    -- Items never run later than they asked, nor before their run_at. A delay is a window in which to gather, so
    -- they may join one that opened earlier and is as long.
    IF waiting.run_at > greatest(due, jobyard.clock()) + slack
       OR job.run_at > greatest(waiting.run_at, jobyard.clock())
       OR job.delay * interval '1 second' > greatest(waiting.run_at - waiting.created_at, '0') + slack THEN
        RETURN false;
    END IF;

    -- All else that steers a job must be the same. Meta, a schedule's tick and defaults only describe one request.
    -- So does the job type's policy, which only some producers know. Under a key that is made from the type, another
    -- name is an alias.
    IF job.unique_by IS NOT NULL THEN
        job.type := waiting.type;
    END IF;
    job.tags := waiting.tags;
    job.parent_id := waiting.parent_id;
    waiting.args := NULL;
    waiting.meta := NULL;
    waiting.options := waiting.options::jsonb - 'intended_at' - 'defaults' - 'declared';
    job.args := NULL;
    job.meta := NULL;
    job.options := job.options::jsonb - 'intended_at' - 'defaults' - 'declared';
    IF jsonb_build_array(waiting.priority, waiting.lock_on_failure, nullif(waiting.waits_for, 'limit'), {{given of waiting}})
       <> jsonb_build_array(coalesce(job.priority, 0), job.lock_on_failure IS TRUE, job.waits_for, {{given of job}}) THEN
        RETURN false;
    END IF;

    IF all_tags IS DISTINCT FROM waiting.tags THEN
        UPDATE jobyard.live_job SET tags = all_tags WHERE id = target;
    END IF;
    IF more = '' THEN
        NULL;
    ELSIF at_once THEN
        PERFORM jobyard.add_items(target, more), set_config('jobyard_appends.written', (earlier + 1)::text, true);
    ELSE
        INSERT INTO jobyard.pending_append (job_id, bytes_before, items) VALUES (target, pending_bytes, more);
    END IF;
    RETURN true;
END $$;
