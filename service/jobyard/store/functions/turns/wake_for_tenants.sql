-- Hints that attempts of these tenants have ended, if that gives one of them room. Its next job may be in any queue.
CREATE FUNCTION jobyard.wake_for_tenants(tenants text[]) RETURNS void
LANGUAGE plpgsql SET enable_sort = off SET enable_nestloop = on AS $$
BEGIN
    IF EXISTS (SELECT FROM jobyard.job_limit WHERE scope = 'tenant')
       AND EXISTS (SELECT FROM jobyard.limits_of_tenants(tenants) WHERE concurrency IS NOT NULL) THEN
        PERFORM jobyard.wake_workers(q.name) FROM jobyard.queue q, jobyard.has_tenants(q.name);
    END IF;
END $$;
