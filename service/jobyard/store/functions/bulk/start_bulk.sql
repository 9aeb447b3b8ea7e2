-- Confirms a bulk action. Returns false if that had been done before, or NULL if there is no such count any more.
CREATE FUNCTION jobyard.start_bulk(bulk_id bigint, who jsonb, pace double precision, despite boolean) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM jobyard.prune_bulks();
    UPDATE jobyard.bulk
    SET state = CASE WHEN trial_size > 0 THEN 'trial' ELSE 'running' END, rate = pace, despite_callback = despite,
        about = coalesce(kept_about, about), kept_about = NULL, examples = examples - 'controlled_keys',
        entry = who || jsonb_build_object('action', 'job.' || action, 'detail',
            jsonb_build_object('bulk', id, 'about', coalesce(kept_about, about), 'despite_callback', nullif(despite, false))),
        started_at = jobyard.clock(), next_at = jobyard.clock()
    WHERE id = bulk_id AND state = 'counted';
    RETURN CASE WHEN FOUND THEN true ELSE (SELECT false FROM jobyard.bulk WHERE id = bulk_id) END;
END $$;
