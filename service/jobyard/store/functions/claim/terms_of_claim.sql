-- One row if the worker may claim from the queue: its release, and the queue's limit as text, if there is one.
-- The planner inlines it.
CREATE FUNCTION jobyard.terms_of_claim(of_worker bigint, from_queue text) RETURNS TABLE (release text, queue_limit text)
LANGUAGE sql STABLE AS $$
    SELECT w.release, (SELECT l::text FROM jobyard.job_limit l WHERE scope = 'queue' AND name = from_queue)
    FROM jobyard.worker w WHERE id = of_worker AND state = 'running' AND NOT quiet
      AND NOT EXISTS (SELECT FROM jobyard.current_pause WHERE scope = 'queue' AND name = from_queue)
$$;
