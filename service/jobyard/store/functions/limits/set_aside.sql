-- For apply_key_limits: puts the jobs that it has refused into their keys' lines, and those that follow them in the
-- queue, but for the `taken` ones. Returns their new addresses.
--
-- Only what this worker could take is set aside, so jobs that no worker takes stay out of the line.
CREATE FUNCTION jobyard.set_aside(
    behind tid[], no_room tid[], taken tid[], from_queue text, known_types text[], forbidden text[])
RETURNS tid[] LANGUAGE plpgsql AS $$
DECLARE
    refused record;
    addresses tid[] := '{}';
BEGIN
    FOR refused IN
        SELECT limit_key AS key, array_agg(ctid) AS jobs, bool_or(ctid = ANY (no_room)) AS used_up,
               array_agg(coalesce(tenant, '')) AS tenants,
               -- Where tenants take turns, earlier jobs may be left. Otherwise only dead index entries come before.
               CASE WHEN count(tenant) = 0 THEN min(-priority) ELSE '-101' END AS rank, min(run_at) AS run_at, min(seq) AS seq
        FROM jobyard.live_job WHERE ctid = ANY (behind || no_room) GROUP BY 1
    LOOP
        WITH moved AS (
            UPDATE jobyard.live_job SET state = 'pending', waits_for = 'limit'
            WHERE ctid = ANY (refused.jobs || ARRAY(
                SELECT ctid FROM jobyard.live_job j
                WHERE limit_key = refused.key AND coalesce(waits_for, state) = 'available' AND queue = from_queue
                  AND (-priority, run_at, seq) >= (refused.rank, refused.run_at, refused.seq)
                  AND jobyard.can_take(j, known_types, forbidden)
                  -- While the key has room, it is for the jobs that other tenants' turns have released.
                  AND (refused.used_up OR coalesce(tenant, '') = ANY (refused.tenants))
                ORDER BY -priority, run_at, seq LIMIT 5000 FOR UPDATE SKIP LOCKED)) AND ctid <> ALL (taken)
            RETURNING ctid AS address
        )
        SELECT addresses || array_agg(address) INTO addresses FROM moved;
        PERFORM jobyard.wake_limits(ARRAY[refused.key]);
    END LOOP;
    RETURN addresses;
END $$;
