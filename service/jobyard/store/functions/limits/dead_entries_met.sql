-- A running count of the index entries of keys' jobs that this session has read, and that led to no row.
CREATE FUNCTION jobyard.dead_entries_met() RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    by_state constant regclass := to_regclass('jobyard.live_job_of_limit_key');
    lines constant regclass := to_regclass('jobyard.live_job_waiting_for_limit');
BEGIN
    RETURN pg_stat_get_xact_tuples_returned(by_state) - pg_stat_get_xact_tuples_fetched(by_state)
         + pg_stat_get_xact_tuples_returned(lines) - pg_stat_get_xact_tuples_fetched(lines);
END $$;
