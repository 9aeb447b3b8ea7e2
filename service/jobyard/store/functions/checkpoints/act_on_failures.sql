-- Makes failures final, before the handler begins a checkpoint that may answer them: the timeouts and failed joins with
-- these names, and a JSON list of entries for runs that raised. Repeating a call is harmless.
--
-- Returns NULL if the worker no longer holds the job, and false, with nothing changed, if a join is no longer failed.
CREATE FUNCTION jobyard.act_on_failures(of_worker bigint, of_claim bigint, names text[], runs json) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    job uuid;
BEGIN
    SELECT id INTO job FROM jobyard.live_job WHERE worker_id = of_worker AND claim = of_claim FOR SHARE;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    PERFORM FROM jobyard.checkpoint WHERE job_id = job AND name = ANY (names) ORDER BY name FOR UPDATE;
    IF EXISTS (SELECT FROM jobyard.checkpoint WHERE job_id = job AND name = ANY (names) AND state IN ('waiting', 'completed')) THEN
        RETURN false;
    END IF;
    UPDATE jobyard.checkpoint SET acted_on = true, try_again = false WHERE job_id = job AND name = ANY (names);
    PERFORM jobyard.add_runs(array_agg(job), array_agg(e), 'failed') FROM json_populate_recordset(NULL::jobyard.entry, runs) e;
    RETURN true;
END $$;
