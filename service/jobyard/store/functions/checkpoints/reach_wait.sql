-- Begins a sleep or a receive, unless the job has begun it before, and ends it if it can. A join is only read.
-- The caller has fenced the job. Returns the checkpoint as it then stands, so repeating a call is harmless.
--
-- Only here is a message taken, so none goes to a wait that newer code has dropped. One that was sent after the
-- timeout is left for a later wait, however late the handler comes to look.
CREATE FUNCTION jobyard.reach_wait(of_job uuid, wait jobyard.entry) RETURNS jobyard.checkpoint
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    now constant timestamptz := jobyard.clock();
    ends_at constant timestamptz := coalesce(wait.until, now + wait.seconds * interval '1 second');
    c jobyard.checkpoint;
    taken record;
BEGIN
    SELECT * INTO c FROM jobyard.checkpoint WHERE job_id = of_job AND name = wait.name;
    IF wait.kind = 'join' THEN
        RETURN c;
    ELSIF NOT FOUND THEN
        INSERT INTO jobyard.checkpoint (job_id, number, started_at, until, name, kind, state, message, secrets)
        VALUES (of_job, jobyard.last_checkpoint(of_job) + 1, now, ends_at, wait.name, wait.kind, 'waiting', wait.message,
                wait.secrets::json)
        RETURNING * INTO c;
    ELSIF c.try_again AND NOT c.acted_on THEN
        UPDATE jobyard.checkpoint
        SET state = 'waiting', try_again = false, started_at = now, finished_at = NULL, until = ends_at, message = wait.message
        WHERE job_id = of_job AND name = wait.name RETURNING * INTO c;
    ELSIF c.state <> 'waiting' THEN
        RETURN c;
    ELSIF c.message <> wait.message THEN
        UPDATE jobyard.checkpoint SET message = wait.message WHERE job_id = of_job AND name = wait.name RETURNING * INTO c;
    END IF;

    IF wait.kind = 'receive' THEN
        UPDATE jobyard.message
        SET received_by = wait.name, secrets = coalesce((secrets::jsonb || wait.secrets::jsonb)::json, secrets, wait.secrets::json)
        WHERE ctid = (SELECT jobyard.next_message(of_job, c.message, greatest(coalesce(c.until, 'infinity'), c.started_at)))
        RETURNING data, secrets INTO taken;
        IF FOUND THEN
            UPDATE jobyard.checkpoint SET state = 'completed', finished_at = now, value = taken.data, secrets = taken.secrets
            WHERE job_id = of_job AND name = wait.name RETURNING * INTO c;
            RETURN c;
        END IF;
    END IF;
    IF c.until <= now THEN
        UPDATE jobyard.checkpoint SET state = CASE kind WHEN 'sleep' THEN 'completed' ELSE 'timed_out' END, finished_at = now
        WHERE job_id = of_job AND name = wait.name RETURNING * INTO c;
    END IF;
    RETURN c;
END $$;
