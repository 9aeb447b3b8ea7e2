-- Whether a job is set aside for this key. The planner inlines it. It gives one row or none.
--
-- It looks from the back, where the index has the fewest dead entries.
CREATE FUNCTION jobyard.has_line(of_key text) RETURNS SETOF boolean
LANGUAGE sql STABLE AS $$
    SELECT true FROM jobyard.live_job j WHERE j.limit_key = of_key AND j.waits_for = 'limit'
    ORDER BY j.tenant IS NULL DESC, -j.priority DESC, j.run_at DESC, j.seq DESC LIMIT 1
$$;
