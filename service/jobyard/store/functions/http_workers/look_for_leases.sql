-- The first half of an HTTP worker's fetch. `ready` lists, in the order given, the queues that have a job for it.
-- `behind` says that upkeep has work which may free more. It is read first, so that work which is done
-- meanwhile shows in one or the other.
CREATE FUNCTION jobyard.look_for_leases(
    of_worker bigint, description json, queues text[], OUT ready text[], OUT behind boolean)
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    PERFORM jobyard.check_in_worker(description, true);
    IF (SELECT quiet FROM jobyard.worker WHERE id = of_worker) THEN
        SELECT '{}', false INTO ready, behind;
        RETURN;
    END IF;
    behind := jobyard.upkeep_is_behind();
    ready := ARRAY(
        SELECT queue FROM jobyard.find_work(queues, NULL, '{}') WHERE wait <= 0 ORDER BY array_position(queues, queue));
END $$;
