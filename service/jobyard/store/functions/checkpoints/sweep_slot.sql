-- Deletes the jobs of a slot of history that have checkpoints or messages, with those, so that the slot can be truncated.
-- Returns whether none is left. It stops after about `budget` steps and checkpoints. The caller holds prune_history's lock.
--
-- It leaps by id between the slot and those two tables, so a run of plain jobs is one step, and so is a run of waiting ones.
-- A job goes with its checkpoints, never after them: a retry of a cancelled one would repeat what they had kept.
CREATE FUNCTION jobyard.sweep_slot(of_slot smallint, budget integer) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off AS $$
DECLARE
    place uuid := coalesce((SELECT swept_to FROM jobyard.history_slot WHERE slot = of_slot), '00000000-0000-0000-0000-000000000000');
    kept uuid;
    ids uuid[] := '{}';
BEGIN
    WHILE budget > 0 AND place IS NOT NULL LOOP
        kept := least((SELECT job_id FROM jobyard.checkpoint WHERE job_id >= place ORDER BY 1 LIMIT 1),
                      (SELECT job_id FROM jobyard.message WHERE job_id >= place ORDER BY 1 LIMIT 1));
        place := (SELECT id FROM jobyard.finished_job WHERE slot = of_slot AND id >= kept ORDER BY 1 LIMIT 1);
        budget := budget - 1;
        IF place = kept THEN
            ids := ids || kept;
            budget := budget - jobyard.last_checkpoint(kept);
            place := (SELECT id FROM jobyard.finished_job WHERE slot = of_slot AND id > kept ORDER BY 1 LIMIT 1);
        END IF;
    END LOOP;
    IF ids <> '{}' THEN
        PERFORM jobyard.forget_jobs(ids);
    END IF;
    UPDATE jobyard.history_slot SET swept_to = coalesce(place, 'ffffffff-ffff-ffff-ffff-ffffffffffff') WHERE slot = of_slot;
    RETURN place IS NULL;
END $$;
