-- The limit keys that only an erasure's jobs have. What is known of any other key must stay, or its limit would not hold.
-- History has no index of keys, so it is asked only about the last million jobs that completed.
CREATE FUNCTION jobyard.own_keys(subject jsonb) RETURNS text[]
LANGUAGE plpgsql STABLE STRICT SET jit = off SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    keys constant text[] := ARRAY(
        SELECT key FROM (SELECT DISTINCT limit_key AS key FROM jobyard.jobs_of(subject) WHERE limit_key IS NOT NULL) used
        WHERE NOT EXISTS (
            SELECT FROM jobyard.live_job WHERE limit_key = key AND NOT jobyard.belongs_to(subject, tenant, tags)));
BEGIN
    IF keys = '{}' THEN
        RETURN keys;
    END IF;
    RETURN ARRAY(
        SELECT unnest(keys) COLLATE "C"
        EXCEPT
        SELECT limit_key FROM (
            SELECT limit_key, tenant, tags FROM jobyard.finished_job WHERE state = 'completed'
            ORDER BY finished_at DESC LIMIT 1000000
        ) recent WHERE limit_key IS NOT NULL AND NOT jobyard.belongs_to(subject, tenant, tags));
END $$;
