-- Whether a job with a tenant is ready in the queue. The planner inlines it. It gives one row or none.
--
-- It looks from the back, where the index has the fewest dead entries.
CREATE FUNCTION jobyard.has_tenants(of_queue text) RETURNS SETOF boolean
LANGUAGE sql STABLE AS $$
    SELECT true FROM jobyard.live_job j WHERE j.state = 'available' AND j.queue = of_queue AND (j.tenant IS NULL) IS FALSE
    ORDER BY -j.priority DESC, j.run_at DESC, j.seq DESC LIMIT 1
$$;
