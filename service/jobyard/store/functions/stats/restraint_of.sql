-- What keeps a due job from starting that more workers would not mend: 'tenant_paused', 'key_paused', 'key_limit',
-- 'tenant_limit', or NULL. `known` is from restraints(), and must be a variable for this to be inlined.
--
-- A limit has room for a moment whenever one of its jobs ends. So it still counts as what holds its jobs back while
-- there are idle slots enough to fill that room.
CREATE FUNCTION jobyard.restraint_of(known jsonb, queue text, tenant text, limit_key text, waits_for text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN tenant IS NULL AND limit_key IS NULL THEN NULL
        WHEN known ? ('tenant-paused ' || tenant) THEN 'tenant_paused'
        WHEN known ? ('key-paused ' || limit_key) THEN 'key_paused'
        WHEN waits_for = 'limit' OR (known ? ('key-line ' || limit_key) AND (known -> ('idle ' || queue))::bigint > 0)
            THEN CASE WHEN known ? ('key-broken ' || limit_key) THEN 'key_paused' ELSE 'key_limit' END
        WHEN (known -> ('tenant-room ' || tenant))::bigint <= coalesce((known -> ('idle ' || queue))::bigint, 0) THEN 'tenant_limit'
    END
$$;
