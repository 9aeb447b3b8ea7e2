-- How long an open breaker waits, after so many probes: from 1 second, doubling up to 5 minutes.
CREATE FUNCTION jobyard.probe_interval(probes integer) RETURNS interval
LANGUAGE sql IMMUTABLE AS $$ SELECT least(1 << least(probes, 9), 300) * interval '1 second' $$;
