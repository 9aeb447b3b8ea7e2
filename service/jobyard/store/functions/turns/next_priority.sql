-- The highest priority between these two, and not equal to either, at which a job waits. NULL if there is none.
CREATE FUNCTION jobyard.next_priority(of_queue text, of_key text, below integer, above integer) RETURNS smallint
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT max(priority) FROM unnest('{true, false}'::boolean[]) no_tenant, LATERAL (
            (SELECT priority FROM jobyard.live_job
             WHERE state = 'available' AND queue = of_queue AND (tenant IS NULL) = no_tenant
               AND -priority > -below AND -priority < -above
             ORDER BY -priority, run_at, seq LIMIT 1)
            UNION ALL
            (SELECT priority FROM jobyard.live_job
             WHERE waits_for = 'limit' AND limit_key = of_key AND (tenant IS NULL) = no_tenant
               AND -priority > -below AND -priority < -above
             ORDER BY -priority, run_at, seq LIMIT 1)
        ) highest);
END $$;
