-- The limits of those of these tenants that have one, each once. The planner inlines it.
--
-- With "name = ANY", a plan that was made while there were few limits would read every tenant's.
CREATE FUNCTION jobyard.limits_of_tenants(tenants text[]) RETURNS SETOF jobyard.job_limit
LANGUAGE sql STABLE AS $$
    SELECT l.* FROM (SELECT DISTINCT unnest(tenants) AS tenant) each_once,
    LATERAL (SELECT * FROM jobyard.job_limit WHERE scope = 'tenant' AND name = each_once.tenant LIMIT 1) l
$$;
