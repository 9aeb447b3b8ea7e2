-- Adds to the audit trail what a handler or a breaker did to a key, unless that would only repeat the trail.
--
-- A key that keeps being paused, or whose breaker keeps opening, gets one such entry a minute. Each failed probe
-- asks again, so the trail soon shows a breaker that stays open. A recovery is recorded if the opening was.
CREATE FUNCTION jobyard.record_for_key(
    deed text, of_key text, who text, why text DEFAULT NULL, job uuid DEFAULT NULL, detail jsonb DEFAULT NULL)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    latest record;
    is_recent boolean;
BEGIN
    -- With "target =", the planner may read the whole trail backwards for a key that has no entry.
    SELECT action, at INTO latest FROM (
        SELECT id, action, at FROM jobyard.audit WHERE target BETWEEN of_key AND of_key ORDER BY target DESC, id DESC LIMIT 200
    ) entries
    WHERE action = 'key.resume' OR CASE deed WHEN 'key.pause' THEN action = deed ELSE action IN ('key.break', 'key.recover') END
    ORDER BY id DESC LIMIT 1;
    is_recent := latest.action <> 'key.resume' AND latest.at > jobyard.clock() - interval '1 minute';
    IF (CASE deed WHEN 'key.pause' THEN is_recent
                  WHEN 'key.break' THEN is_recent OR latest.action = deed
                  ELSE latest.action IS DISTINCT FROM 'key.break' END) THEN
        RETURN;
    END IF;
    PERFORM jobyard.record_action(
        jsonb_build_object('actor', who, 'via', 'worker', 'action', deed, 'target', of_key, 'reason', why),
        CASE WHEN job IS NOT NULL THEN ARRAY[job] END, detail);
END $$;
