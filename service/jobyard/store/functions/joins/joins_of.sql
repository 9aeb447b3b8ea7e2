-- The unfinished workflows that these jobs have joined.
CREATE FUNCTION jobyard.joins_of(ids uuid[]) RETURNS uuid[]
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN ARRAY(SELECT id FROM jobyard.workflow WHERE joined_by = ANY (ids) AND finished_at IS NULL);
END $$;
