-- A job's unique key. jsonb sorts an object's keys, so their order in the arguments does not matter.
-- Equal arguments can mean other work for another tenant, so the tenant counts, but for an explicit key.
CREATE FUNCTION jobyard.key_of(explicit_key text, unique_by json, tenant text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT coalesce(
        'key:' || explicit_key,
        'sha256:' || encode(sha256(convert_to(jobyard.trim_numbers(unique_by::jsonb)::text || coalesce(tenant, ''), 'UTF8')), 'hex'))
$$;
