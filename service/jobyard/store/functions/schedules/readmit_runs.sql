-- Makes runs that an operator has just started again count as their schedule's, and take turns with its others.
-- It locks out of order, so the caller sets a short lock_timeout.
CREATE FUNCTION jobyard.readmit_runs(schedule_name text, revived uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    s jobyard.schedule;
    runs uuid[];
    line text;
BEGIN
    SELECT * INTO s FROM jobyard.schedule WHERE name = schedule_name FOR UPDATE;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    UPDATE jobyard.schedule_run SET retried = true WHERE schedule = schedule_name AND job_id = ANY (revived);
    -- Those that were forgotten come back as the oldest, so the last ten stay the last ten.
    INSERT INTO jobyard.schedule_run (schedule, seq, job_id, intended_at, fired_at, manual, retried) OVERRIDING SYSTEM VALUE
    SELECT schedule_name,
           (SELECT coalesce(min(seq), 0) FROM jobyard.schedule_run WHERE schedule = schedule_name)
           - row_number() OVER (ORDER BY j.seq DESC),
           j.id, coalesce((j.options ->> 'intended_at')::timestamptz, j.created_at), j.created_at, false, true
    FROM jobyard.live_job j
    WHERE j.id = ANY (revived) AND j.id NOT IN (SELECT job_id FROM jobyard.schedule_run WHERE schedule = schedule_name);

    -- With 'skip' a run has no group until it has company.
    runs := ARRAY(SELECT * FROM jobyard.unfinished_runs(schedule_name));
    IF s.overlap = 'allow' OR cardinality(runs) < 2
       OR NOT EXISTS (SELECT FROM jobyard.live_job WHERE id = ANY (runs) AND group_key IS NULL AND finished_at IS NULL) THEN
        RETURN;
    END IF;
    line := coalesce(s.job ->> 'group_key', 'schedule:' || schedule_name);
    -- With all members locked, nobody else can give out the turn. That does not hold for a group of the call's own.
    PERFORM FROM jobyard.live_job WHERE id = ANY (runs) ORDER BY worker_id, claim, id FOR UPDATE;
    -- The run that is under way has the turn. One that is backing off keeps no retry waiting.
    UPDATE jobyard.live_job SET group_key = line, holds_group = true
    WHERE id = (
        SELECT id FROM jobyard.live_job
        WHERE id = ANY (runs) AND id <> ALL (revived) AND group_key IS NULL AND state IN ('active', 'available', 'scheduled')
        ORDER BY state <> 'active', seq LIMIT 1)
      AND s.job ->> 'group_key' IS NULL AND NOT EXISTS (SELECT FROM jobyard.live_job WHERE group_key = line AND holds_group);
    UPDATE jobyard.live_job
    SET group_key = line, waits_for = nullif(waits_for, 'limit'),
        state = CASE state WHEN 'available' THEN 'pending' ELSE state END
    WHERE id = ANY (runs) AND group_key IS NULL AND state NOT IN ('active', 'discarded');
    PERFORM jobyard.wake_groups(ARRAY[line]);
END $$;
