-- The jobs whose results make up a completed workflow's, as step_result builds it. `depth` says within how many lists.
CREATE FUNCTION jobyard.result_parts(flow uuid) RETURNS TABLE (type text, depth integer, bytes integer)
LANGUAGE sql STABLE AS $$
    WITH RECURSIVE part AS (
        SELECT step, kind, type, 0 AS depth, 0 AS bytes FROM jobyard.workflow_step WHERE workflow_id = flow AND step = 0
        UNION ALL
        SELECT s.step, s.kind, s.type, part.depth + (part.kind = 'parallel')::integer, octet_length(s.result::text)
        FROM part, LATERAL (
            SELECT step, kind, type, result FROM jobyard.workflow_step
            WHERE part.kind = 'parallel' AND workflow_id = flow AND parent = part.step
            UNION ALL
            SELECT step, kind, type, result FROM jobyard.workflow_step
            WHERE part.kind IN ('chain', 'batch') AND workflow_id = flow AND step = CASE part.kind
                WHEN 'batch' THEN part.step + 1 ELSE jobyard.last_child(flow, part.step, 'completed') END) s
        WHERE part.kind <> 'job'
    )
    SELECT type, depth, bytes FROM part WHERE kind = 'job'
$$;
