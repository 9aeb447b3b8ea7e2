-- Takes the words out of incidents and their silences. Each keeps its cause, queue, type, levels and times.
CREATE FUNCTION jobyard.erase_incident_words(ids bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    blank constant text := 'Its words have been erased';
BEGIN
    WITH erased AS (
        UPDATE jobyard.incident
        SET subject = NULL, said = to_jsonb(ARRAY(
            SELECT words || jsonb_build_object('title', blank, 'parts', '[]'::jsonb) FROM jsonb_array_elements(said) words))
        WHERE id = ANY (ids) RETURNING key
    )
    UPDATE jobyard.silence SET title = blank, reason = NULL WHERE key IN (SELECT key FROM erased);
    PERFORM jobyard.erase_audit_words(ARRAY(
        SELECT id FROM jobyard.audit WHERE target = ANY (ids::text[]) AND action IN ('incident.silence', 'incident.unsilence')));
END $$;
