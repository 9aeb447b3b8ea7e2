-- Ends the key's run of failures, and closes its breaker, if a job of it succeeded at that time. The caller holds
-- lock_limits. It goes by times, so it can be told of the same success again.
CREATE FUNCTION jobyard.apply_success(of_key text, succeeded_at timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    was jobyard.breaker;
BEGIN
    DELETE FROM jobyard.breaker WHERE key = of_key AND counts_from <= succeeded_at RETURNING * INTO was;
    IF was.opened_at IS NOT NULL THEN
        PERFORM jobyard.record_for_key('key.recover', of_key, 'circuit breaker');
    END IF;
END $$;
