-- Takes what people typed out of audit entries, and out of the reports of their bulk actions: the reason, the filter,
-- the names of edited fields and of messages, and a target of these `kinds`. Who did what, when, and to which ids, stays.
CREATE FUNCTION jobyard.erase_audit_words(ids bigint[], kinds text[] DEFAULT '{}') RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    blank constant text := '[erased]';
    matches constant text := 'all matches of an erased filter';
BEGIN
    UPDATE jobyard.bulk
    SET about = CASE WHEN starts_with(about, 'all') THEN matches ELSE about END,
        entry = (entry #- '{detail,about}') || jsonb_build_object('reason', CASE WHEN entry ->> 'reason' IS NOT NULL THEN blank END)
    WHERE audit_id = ANY (ids) AND action <> 'erase';
    UPDATE jobyard.audit
    SET reason = CASE WHEN reason IS NOT NULL THEN blank END,
        target = CASE WHEN split_part(action, '.', 1) = ANY (kinds) THEN blank ELSE target END,
        detail = CASE WHEN starts_with(detail ->> 'about', 'all') THEN detail || jsonb_build_object('about', matches)
                      WHEN action ~ '^(incident|job)[.]' AND detail ? 'name' THEN detail || jsonb_build_object('name', blank)
                      WHEN detail ->> 'fields' <> '' THEN detail || jsonb_build_object('fields', blank)
                      ELSE detail END
    WHERE id = ANY (ids) AND action <> 'job.erase';
END $$;
