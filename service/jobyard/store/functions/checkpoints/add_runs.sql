-- Adds the checkpoints of ctx.run, each to the job at the same place in `ids`. The caller has fenced those jobs.
-- One that is there already stays as it is. `after` is a number that the caller knows to be taken.
CREATE FUNCTION jobyard.add_runs(ids uuid[], runs jobyard.entry[], final_state text, after integer DEFAULT 0) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    now constant timestamptz := jobyard.clock();
BEGIN
    INSERT INTO jobyard.checkpoint (job_id, number, acted_on, started_at, finished_at, name, kind, state, value, secrets)
    SELECT r.id, greatest(after, jobyard.last_checkpoint(r.id)) + row_number() OVER (PARTITION BY r.id ORDER BY r.ordinality),
           final_state = 'failed', now - r.ran_for * interval '1 second', now, r.name, 'run', final_state,
           r.value::json, r.secrets::json
    FROM unnest(ids, runs) WITH ORDINALITY r (id)
    ON CONFLICT (job_id, name) DO NOTHING;
END $$;
