-- Sets the limit of a queue, a key or a tenant. With no figure, it removes the one that was set.
-- Returns whether that changed anything. `seen` is the concurrency, rate and period that the caller knows of, and
-- may go on with the weight and the breaker's threshold: if the limit has others by now, it stays, and the result is NULL.
CREATE FUNCTION jobyard.set_limit(
    of_scope text, of_name text, new_concurrency integer, new_rate integer, new_per double precision,
    seen double precision[] DEFAULT NULL, new_weight double precision DEFAULT NULL, new_break_after integer DEFAULT NULL)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    was jobyard.job_limit;
BEGIN
    -- There may be no row to lock. Only operators take this, so no claim waits for it.
    PERFORM pg_advisory_xact_lock(hashtext('jobyard.set_limit'), hashtext(of_name) & 1023);
    SELECT * INTO was FROM jobyard.job_limit WHERE scope = of_scope AND name = of_name;
    IF (was.concurrency, was.rate, was.weight, was.break_after)
       IS NOT DISTINCT FROM (new_concurrency, new_rate, new_weight, new_break_after) AND (new_rate IS NULL OR was.per = new_per) THEN
        RETURN false;
    ELSIF seen <> (ARRAY[was.concurrency, was.rate, was.per, was.weight, was.break_after])[1 : cardinality(seen)] THEN
        RETURN NULL;
    ELSIF num_nonnulls(new_concurrency, new_rate, new_weight, new_break_after) = 0 THEN
        DELETE FROM jobyard.job_limit WHERE scope = of_scope AND name = of_name;
    ELSE
        INSERT INTO jobyard.job_limit (scope, name, concurrency, rate, per, weight, break_after)
        VALUES (of_scope, of_name, new_concurrency, new_rate, new_per, new_weight, new_break_after)
        ON CONFLICT (scope, name) DO UPDATE
        SET concurrency = new_concurrency, rate = new_rate, per = new_per, weight = new_weight, break_after = new_break_after;
    END IF;
    PERFORM jobyard.announce_control(of_scope, of_name);
    RETURN true;
END $$;
