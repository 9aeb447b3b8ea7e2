-- Claims up to 1,000 jobs of one queue for an HTTP worker, each under a lease of its own: the job's, or else
-- `seconds`. One queue a transaction, because limits' locks must be taken in order.
-- A row of NULLs, `turns` and `turn` are claim_jobs'. Every row has the last job's `turn`.
CREATE FUNCTION jobyard.lease_jobs(
    of_worker bigint, from_queue text, most integer, seconds double precision, turns jsonb DEFAULT NULL)
RETURNS TABLE (job jobyard.live_job, parent_results json, turn bigint[])
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    ids uuid[];
    last_turn bigint[];
BEGIN
    WITH claimed AS (
        SELECT * FROM jobyard.claim_jobs(
            of_worker, nextval('jobyard.leased_claim'), from_queue, NULL, '{}', '{}', most, least(most, 1000),
            101::smallint, NULL, 0, turns => turns))
    SELECT ARRAY(SELECT id FROM claimed), (SELECT c.turn FROM claimed c WHERE c.turn IS NOT NULL ORDER BY claim DESC LIMIT 1)
    INTO ids, last_turn;
    IF array_position(ids, NULL) IS NOT NULL THEN
        RETURN NEXT;
    END IF;
    RETURN QUERY
    WITH leased AS (
        UPDATE jobyard.live_job j
        SET (lease, lease_until) = (
            SELECT length, jobyard.lease_end(j.claimed_at, j.options, length)
            FROM coalesce((j.options ->> 'lease')::double precision, seconds) length)
        WHERE j.id = ANY (ids)
        RETURNING j AS whole, j.claim, j.workflow_id, j.step
    )
    SELECT whole, CASE WHEN workflow_id IS NOT NULL THEN jobyard.parent_results(workflow_id, step) END, last_turn
    FROM leased ORDER BY claim;
END $$;
