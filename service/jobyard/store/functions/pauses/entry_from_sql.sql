-- Checks what a public function was given for an action, and returns the entry for record_action.
-- The target is the name as it is stored.
CREATE FUNCTION jobyard.entry_from_sql(scope text, verb text, name text, reason text) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    why constant text := nullif(btrim(regexp_replace(reason, E'\\s+', ' ', 'g')), '');
BEGIN
    IF (scope IN ('queue', 'tenant', 'key')) IS NOT TRUE THEN
        PERFORM jobyard.refuse('The scope must be queue, tenant or key, not %L.', scope);
    ELSIF scope = 'queue' THEN
        PERFORM jobyard.check_queue(coalesce(name, ''));
    ELSIF scope = 'tenant' THEN
        name := btrim(name, E' \t\r\n');
    END IF;
    IF length(why) > 500 THEN
        PERFORM jobyard.refuse('The reason is %s characters long. Keep it to 500.', length(why)::text);
    END IF;
    RETURN jsonb_build_object(
        'actor', session_user, 'via', 'sql', 'action', scope || '.' || verb, 'reason', why,
        'target', jobyard.check_key(coalesce(name, ''), 'The ' || scope));
END $$;
