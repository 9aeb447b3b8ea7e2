-- For a worker with no room: if a job that it could take still waits, calls on the next `reach` of its peers to take
-- it. Returns whether it did. See worker/peers.py.
CREATE FUNCTION jobyard.call_peers(
    of_worker bigint, of_queue text, known_types text[], forbidden text[], since timestamptz, reach integer)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify('jobyard.call', concat_ws(' ', of_queue, of_worker, reach))
    FROM jobyard.find_work(ARRAY[of_queue], known_types, forbidden, ARRAY[since], ARRAY[of_queue]) WHERE wait <= 0;
    RETURN FOUND;
END $$;
