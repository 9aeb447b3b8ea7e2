-- The jobs of one priority that have a tenant and that such a worker can take. The planner inlines it, and it
-- matches the index live_job_in_turn. That has one hash for the queue and the priority, because a descent compares
-- every entry on the rest of its page, and with text that takes twice as long.
--
-- Here and in this whole folder, jobs wait either in a queue or in a key's line, and the other of the two is NULL.
-- No queue's name starts with a space.
CREATE FUNCTION jobyard.tenants_jobs(
    of_queue text, of_key text, of_priority smallint, known_types text[], forbidden text[])
RETURNS TABLE (spot bigint, tenant text, address tid, run_at timestamptz, seq bigint)
LANGUAGE sql STABLE AS $$
    SELECT jobyard.tenant_spot(j.tenant), j.tenant, j.ctid, j.run_at, j.seq FROM jobyard.live_job j
    WHERE j.tenant IS NOT NULL AND (j.state = 'available' OR j.waits_for = 'limit')
      AND hashtextextended(CASE WHEN j.waits_for IS NULL THEN j.queue ELSE ' ' || j.limit_key END, j.priority)
          = hashtextextended(coalesce(of_queue, ' ' || of_key), of_priority)
      AND CASE WHEN j.waits_for IS NULL THEN j.queue = of_queue ELSE j.limit_key = of_key END
      AND jobyard.can_take(j, known_types, forbidden) AND (j.expires_at IS NULL OR j.expires_at > jobyard.clock())
$$;
