-- Whether a pause is in force on a queue, a key or a tenant. The planner cannot inline this, so a query
-- that asks about many rows joins current_pause.
CREATE FUNCTION jobyard.is_paused(of_scope text, of_name text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM jobyard.current_pause WHERE scope = of_scope AND name = of_name);
END $$;
