-- Does what a producer with an old snapshot could not: cancels the job that its request replaces, unless that has
-- started, and lets the request's own job go.
CREATE FUNCTION jobyard.finish_replacing(deferred jobyard.deferred_enqueue) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    was_due timestamptz;
BEGIN
    PERFORM FROM jobyard.live_job WHERE id = deferred.replacement AND waits_for = 'replacing' FOR UPDATE;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    SELECT run_at INTO was_due FROM jobyard.live_job
    WHERE id = deferred.replaced AND state NOT IN ('active', 'discarded') FOR UPDATE;
    IF FOUND AND NOT jobyard.has_checkpoints(deferred.replaced) THEN
        PERFORM jobyard.supersede_job(deferred.replaced);
        UPDATE jobyard.live_job SET run_at = was_due
        WHERE id = deferred.replacement AND deferred.keeps_time AND was_due < coalesce(expires_at, 'infinity');
    END IF;
    PERFORM jobyard.release_jobs(ARRAY[deferred.replacement], 'replacing');
END $$;
