-- Ends now the sleeps that a waiting job is in, or only the one with this name. Returns how many.
-- A sleep that began after `seen` is left alone: whoever asks did not know of it.
CREATE FUNCTION jobyard.end_sleeps(of_job uuid, of_name text, seen timestamptz) RETURNS integer
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET lock_timeout = '500ms' AS $$
DECLARE
    ended integer;
BEGIN
    PERFORM FROM jobyard.live_job WHERE id = of_job AND waits_for IN ('message', 'sleep', 'join') FOR UPDATE;
    IF NOT FOUND THEN
        RETURN 0;
    END IF;
    UPDATE jobyard.checkpoint SET until = jobyard.clock()
    WHERE job_id = of_job AND awaited AND kind = 'sleep' AND until > jobyard.clock()
      AND name = coalesce(of_name, name) AND started_at <= coalesce(seen, 'infinity');
    GET DIAGNOSTICS ended = ROW_COUNT;
    PERFORM jobyard.wake_waiting(ARRAY[of_job]) WHERE ended > 0;
    RETURN ended;
END $$;
