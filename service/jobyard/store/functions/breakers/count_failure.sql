-- Counts a failed attempt against its key's breaker, if it has one. The caller holds lock_limits, so no claim gets
-- past a breaker that opens here.
--
-- A worker writes its successes in one batch and its failures in the next. So "in a row" goes by when attempts
-- ended, or a busy key whose jobs nearly all succeed would seem to fail many times running.
CREATE FUNCTION jobyard.count_failure(failure jobyard.key_result) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    now constant timestamptz := jobyard.clock();
    ended constant timestamptz := least(failure.ended_at, now);
    succeeded constant timestamptz := (SELECT max(succeeded_at) FROM jobyard.limit_wakeup WHERE key = failure.key);
    threshold constant integer := coalesce(
        (SELECT break_after FROM jobyard.job_limit WHERE scope = 'key' AND name = failure.key), failure.break_after,
        (SELECT break_after FROM jobyard.breaker WHERE key = failure.key));
    b jobyard.breaker;
BEGIN
    IF threshold IS NULL OR ended < succeeded THEN
        RETURN;
    END IF;
    PERFORM jobyard.apply_success(failure.key, succeeded);
    INSERT INTO jobyard.breaker AS was (key, failures, break_after, failed_at, last_error, job_id, counts_from)
    -- Just after it, so that of a success and a failure at one instant, the failure is the later both times.
    VALUES (failure.key, 1, threshold, ended, failure.error, failure.job_id, ended + interval '1 microsecond')
    ON CONFLICT (key) DO UPDATE
    SET failures = was.failures + 1, break_after = threshold, failed_at = ended, last_error = failure.error,
        job_id = failure.job_id
    RETURNING * INTO b;

    IF b.opened_at IS NULL AND b.failures >= threshold THEN
        UPDATE jobyard.breaker
        SET opened_at = now, next_probe_at = now + jobyard.probe_interval(0), counts_from = now + jobyard.probe_interval(0)
        WHERE key = b.key;
    ELSIF b.opened_at IS NOT NULL AND failure.claimed_at >= b.counts_from THEN
        UPDATE jobyard.breaker SET next_probe_at = now + jobyard.probe_interval(probes) WHERE key = b.key;
    ELSE
        RETURN;
    END IF;
    PERFORM jobyard.record_for_key('key.break', b.key, 'circuit breaker', detail => jsonb_build_object('failures', b.failures));
END $$;
