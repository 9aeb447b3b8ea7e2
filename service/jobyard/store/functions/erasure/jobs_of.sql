-- The jobs that have an erasure's tenant or tag, through the index for that.
CREATE FUNCTION jobyard.jobs_of(subject jsonb) RETURNS TABLE (id uuid, parent_id uuid, limit_key text)
LANGUAGE sql STABLE AS $$
    SELECT id, parent_id, limit_key FROM jobyard.live_job WHERE tenant = subject ->> 'tenant'
    UNION ALL
    SELECT id, parent_id, limit_key FROM jobyard.finished_job WHERE tenant = subject ->> 'tenant'
    UNION ALL
    SELECT id, parent_id, limit_key FROM jobyard.live_job WHERE subject ? 'tag' AND tags @> ARRAY[subject ->> 'tag']
    UNION ALL
    SELECT id, parent_id, limit_key FROM jobyard.finished_job WHERE subject ? 'tag' AND tags @> ARRAY[subject ->> 'tag']
$$;
