-- Ends a bulk action that is under way, after the batch in hand. Returns whether it was under way.
CREATE FUNCTION jobyard.end_bulk(ending bigint, final_state text, actor text) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    b jobyard.bulk;
BEGIN
    UPDATE jobyard.bulk SET state = final_state, ended_at = jobyard.clock(), stopped_by = actor
    WHERE id = ending AND state IN ('trial', 'running') RETURNING * INTO b;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    IF b.action = 'erase' THEN
        b.remaining := jobyard.erase_names(b, final_state = 'done');
        UPDATE jobyard.bulk SET subject = NULL, own_keys = NULL, remaining = b.remaining WHERE id = ending;
    END IF;
    DELETE FROM jobyard.bulk_batch WHERE bulk_id = ending;
    RETURN true;
END $$;
