-- Claims up to 1,000 jobs of one queue for an HTTP worker, each under a lease of its own: the job's, or else
-- `seconds`. One queue a transaction, because limits' locks must be taken in order.
-- A row of NULLs, `turns` and `turn` are claim_jobs'. Every row has the last job's `turn`.
--
-- With `unless_behind`, it claims nothing while upkeep may free jobs that would come first.
CREATE FUNCTION jobyard.lease_jobs(
    of_worker bigint, from_queue text, most integer, seconds double precision, turns jsonb, unless_behind boolean)
RETURNS TABLE (job jobyard.live_job, parent_results json, turn bigint[])
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    ids uuid[];
    last_turn bigint[];
BEGIN
    IF unless_behind AND jobyard.upkeep_is_behind() THEN
        RETURN;
    END IF;
    SELECT array_agg(id), max(claim || c.turn) FILTER (WHERE c.turn IS NOT NULL) INTO ids, last_turn FROM jobyard.claim_jobs(
        of_worker, nextval('jobyard.leased_claim'), from_queue, NULL, '{}', '{}', most, least(most, 1000),
        101::smallint, NULL, 0, turns => turns, lease_for => seconds) c;
    IF array_position(ids, NULL) IS NOT NULL THEN
        RETURN NEXT;
    END IF;
    RETURN QUERY
    SELECT j, CASE WHEN j.workflow_id IS NOT NULL THEN jobyard.parent_results(j.workflow_id, j.step) END, last_turn[2:]
    FROM jobyard.live_job j WHERE j.id = ANY (ids) ORDER BY j.claim;
END $$;
