-- Makes a run now, by hand. Returns what start_run does, or NULLs if there is no such schedule.
CREATE OR REPLACE FUNCTION jobyard.run_schedule(schedule_name text, new_id uuid, OUT id uuid, OUT outcome text)
LANGUAGE plpgsql SET lock_timeout = '500ms'
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    s jobyard.schedule;
BEGIN
    SELECT * INTO s FROM jobyard.schedule WHERE name = schedule_name AND NOT deleted FOR UPDATE;
    IF FOUND THEN
        SELECT * INTO id, outcome FROM jobyard.start_run(s, new_id, jobyard.clock(), true, false);
        -- A plan that was made before this run would not count an interval from its finish.
        UPDATE jobyard.schedule SET revision = DEFAULT WHERE name = schedule_name;
    END IF;
END $$;
