-- Replaces a tenant's weight, concurrency and rate in the caller's transaction, or with none removes them.
-- Returns whether that changed anything. Its rights and its parameters follow the same rules as those of enqueue.
CREATE OR REPLACE FUNCTION jobyard.limit_tenant(
    tenant text, weight double precision DEFAULT NULL, concurrency integer DEFAULT NULL, rate integer DEFAULT NULL,
    per interval DEFAULT NULL, reason text DEFAULT NULL)
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET extra_float_digits = 1 AS $$
DECLARE
    entry constant jsonb := jobyard.entry_from_sql(
        'tenant', CASE num_nonnulls(weight, concurrency, rate) WHEN 0 THEN 'unlimit' ELSE 'limit' END, tenant, reason);
    seconds constant double precision := jobyard.check_duration(coalesce(per, '1 second'), 'per', zero => false);
BEGIN
    IF weight NOT BETWEEN 0.001 AND 1000000 THEN
        PERFORM jobyard.refuse('weight must be a positive number, from 0.001 to 1,000,000, not %s.', weight::text);
    END IF;
    IF NOT jobyard.set_limit(
        'tenant', entry ->> 'target', jobyard.check_integer(concurrency, 'concurrency', 1, 1000000000),
        jobyard.check_integer(rate, 'rate', 1, 1000000000), seconds, new_weight => weight
    ) THEN
        RETURN false;
    END IF;
    PERFORM jobyard.record_action(entry, NULL, jsonb_build_object(
        'concurrency', concurrency, 'rate', rate, 'per', CASE WHEN rate IS NOT NULL THEN seconds END, 'weight', weight));
    RETURN true;
END $$;
