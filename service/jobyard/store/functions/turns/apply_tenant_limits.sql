-- Of the locked jobs that a claim is about to take, returns those that these tenants' limits allow, in order.
--
-- take_turns has gone by the room that it saw without a lock, so this refuses a job only after a race.
CREATE FUNCTION jobyard.apply_tenant_limits(addresses tid[], tenants text[]) RETURNS tid[]
LANGUAGE plpgsql AS $$
DECLARE
    rooms jsonb;
BEGIN
    PERFORM jobyard.lock_limits('tenant', tenants);
    SELECT jsonb_object_agg(name, r.room) INTO rooms
    FROM jobyard.limits_of_tenants(tenants), jobyard.limit_room('tenant', name, NULL) r;
    RETURN ARRAY(
        SELECT address FROM (
            SELECT address, place, tenant, row_number() OVER (PARTITION BY tenant ORDER BY place) AS nth
            FROM unnest(addresses) WITH ORDINALITY a (address, place) JOIN jobyard.live_job j ON j.ctid = a.address) jobs
        WHERE (nth > (rooms ->> tenant)::integer) IS NOT TRUE ORDER BY place);
END $$;
