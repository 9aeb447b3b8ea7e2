-- The one way in. Takes a JSON array of jobyard.new_job, and one of the workflows that some of them
-- are steps of, and adds all or nothing.
-- Returns a row for each job that met another with its unique key: its place in the array, from 1,
-- the other's id, and 'duplicate', 'replaced' or 'appended'. A workflow's place is counted from -1 down.
-- A row that says 'rejected' comes alone, and means that nothing was added. No conflict aborts the caller's transaction.
CREATE FUNCTION jobyard.enqueue_jobs(batch json, workflows json DEFAULT NULL, users_transaction boolean DEFAULT false)
RETURNS TABLE (place integer, id uuid, outcome text)
LANGUAGE plpgsql AS $$
BEGIN
    IF users_transaction THEN
        PERFORM jobyard.withhold_hints();
    END IF;
    -- A look at the text spares most batches a second parse. An argument that spells the word only costs time.
    IF strpos(batch::text, '"on_conflict"') > 0 OR strpos(workflows::text, '"on_conflict"') > 0 THEN
        RETURN QUERY SELECT * FROM jobyard.enqueue_unique_jobs(batch, workflows);
        RETURN;
    END IF;
    PERFORM jobyard.insert_jobs(batch);
    IF workflows IS NOT NULL THEN
        PERFORM jobyard.start_workflows(workflows);
    END IF;
END $$;
