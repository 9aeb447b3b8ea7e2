-- For a workflow that a schedule made: the last of its earlier ones that is not at rest, or NULL.
CREATE FUNCTION jobyard.earlier_run(flow uuid) RETURNS uuid
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT (SELECT id FROM jobyard.workflow WHERE schedule = own.schedule AND turn < own.turn AND rested_at IS NULL
                ORDER BY turn DESC LIMIT 1)
        FROM jobyard.workflow own WHERE own.id = flow);
END $$;
