-- Cancels the unfinished jobs that have an explicit unique key, or else that of a request, and returns them. One that a
-- request has replaced is not among them, even if upkeep has yet to end it. An explicit key also cancels the
-- workflows that have it, whose unfinished jobs are then among those returned.
CREATE FUNCTION jobyard.cancel_by_key(explicit_key text, request json) RETURNS uuid[]
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET lock_timeout = '500ms' AS $$
DECLARE
    job constant jobyard.new_job := json_populate_record(
        NULL::jobyard.new_job, coalesce(request, json_build_object('unique_key', explicit_key)));
    keys constant text[] := ARRAY(SELECT * FROM jobyard.keys_to_search(jobyard.keys_of(job)));
    flows constant uuid[] := ARRAY(
        SELECT id FROM jobyard.workflow WHERE unique_key = jobyard.workflow_key(explicit_key) AND state IN ('running', 'failed'));
    steps uuid[];
BEGIN
    PERFORM jobyard.lock_workflows_within(flows);
    steps := ARRAY(
        SELECT job_id FROM jobyard.workflow_step s
        WHERE workflow_id = ANY (flows) AND (SELECT j.finished_at IS NULL FROM jobyard.live_job j WHERE j.id = s.job_id));
    PERFORM jobyard.cancel_workflows(flows);
    PERFORM jobyard.finish_replacing(d) FROM jobyard.deferred_enqueue d
    WHERE replacement IN (SELECT id FROM jobyard.live_job WHERE unique_key = ANY (keys)) ORDER BY id;
    RETURN steps || jobyard.cancel_jobs(ARRAY(
        SELECT id FROM jobyard.live_job
        WHERE unique_key = ANY (keys) AND NOT jobyard.defaults_differ(job, args, options -> 'defaults')));
END $$;
