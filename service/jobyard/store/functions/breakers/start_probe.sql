-- A claim lets one job through the key's open breaker. The caller holds lock_limits.
--
-- The next probe gets its time now. So one that gives no answer needs no code: it may be snoozed, cancelled or lost.
CREATE FUNCTION jobyard.start_probe(of_key text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE jobyard.breaker SET probes = probes + 1, next_probe_at = jobyard.clock() + jobyard.probe_interval(probes + 1)
    WHERE key = of_key;
END $$;
