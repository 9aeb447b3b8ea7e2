-- What the handler is told of a join that has failed or was cancelled. It names the first job that was the cause.
CREATE FUNCTION jobyard.join_failure(w jobyard.workflow) RETURNS json
LANGUAGE plpgsql STABLE AS $$
DECLARE
    cause record;
BEGIN
    SELECT s.job_id, s.type, j.state, j.reason, jsonb_path_query_array(j.attempts, '$[*].error') -> -1 AS error INTO cause
    FROM (SELECT job_id, type FROM jobyard.workflow_step
          WHERE workflow_id = w.id AND job_id IS NOT NULL AND state = w.state ORDER BY step LIMIT 1) s
    LEFT JOIN LATERAL (SELECT state, reason, attempts FROM jobyard.any_job WHERE id = s.job_id LIMIT 1) j ON true;
    RETURN json_build_object('message', CASE
        WHEN cause.state = 'discarded' THEN concat(
            format('The join %s failed: job %s (%s) was discarded (%s).', to_json(w.checkpoint), cause.job_id, cause.type, cause.reason),
            ' Its last error was ' || (cause.error ->> 'type') || ': ' || left(coalesce(cause.error ->> 'message', ''), 500))
        WHEN cause.job_id IS NOT NULL THEN
            format('The join %s failed: job %s (%s) was cancelled or deleted.', to_json(w.checkpoint), cause.job_id, cause.type)
        ELSE format('The join %s was cancelled.', to_json(w.checkpoint)) END);
END $$;
