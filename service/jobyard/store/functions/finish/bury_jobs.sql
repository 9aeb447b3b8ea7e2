-- Makes dead letters of waiting jobs that the caller has locked. With lock_on_failure a job keeps its
-- group's turn, which is all that a locked group is.
CREATE FUNCTION jobyard.bury_jobs(ids uuid[], why text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE jobyard.live_job
    SET state = 'discarded', reason = why, finished_at = jobyard.clock(),
        holds_group = holds_group AND lock_on_failure, waits_for = NULL,
        fingerprint = jobyard.fingerprint_of(type, attempts, why)
    WHERE id = ANY (ids);
    PERFORM jobyard.note_dead_letters(ids);
    PERFORM jobyard.abandon_joins(ids) WHERE why = 'expired';
END $$;
