-- Hints that a queue has work or, with '', that upkeep has. Polling finds whatever a hint misses.
--
-- A commit that carries a NOTIFY takes a lock on the whole cluster, so of the open transactions only
-- the one that gets the advisory lock sends the hint. The lock's key changes every 50 ms, so a long
-- transaction silences only those that began with it, and no transaction holds over 256 such locks.
--
-- A queue's hint has a ticket, which picks the worker that answers first. It is the same throughout a transaction, so
-- PostgreSQL sends a repeated hint once.
CREATE FUNCTION jobyard.wake_workers(queue text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    began constant double precision := date_part('epoch', transaction_timestamp());
BEGIN
    IF current_setting('jobyard_hints.withheld', true) IS DISTINCT FROM 'on' AND pg_try_advisory_xact_lock(
        hashtext('jobyard.wake') # (hashtext(queue) & 255),
        ((began * 20)::bigint & 2147483647)::integer
    ) THEN
        PERFORM pg_notify('jobyard.wake', coalesce(nullif(queue, '') || ' ' || hashfloat8(began), ''));
    END IF;
END $$;
