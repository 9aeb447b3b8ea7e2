-- How many starts lie in the last `per`, and when the first of them leaves that window. It always gives one row.
-- It reads the running total at both ends of the window, and the rows that had a refund. The planner inlines it.
CREATE FUNCTION jobyard.rate_used(of_scope text, of_name text, per interval)
RETURNS TABLE (starts bigint, frees_at timestamptz)
LANGUAGE sql STABLE AS $$
    SELECT coalesce(min(net), 0), min(at) + per FROM (
        SELECT oldest.at,
               (SELECT u.earlier + u.starts FROM jobyard.rate_use u WHERE u.scope = of_scope AND u.name = of_name
                ORDER BY u.at DESC LIMIT 1)
               - oldest.earlier
               - (SELECT coalesce(sum(u.refunded), 0) FROM jobyard.rate_use u
                  WHERE CASE WHEN u.refunded > 0 THEN u.name END = of_name AND u.scope = of_scope AND u.at >= oldest.at) AS net
        FROM jobyard.rate_use oldest
        WHERE oldest.scope = of_scope AND oldest.name = of_name AND oldest.at > jobyard.clock() - per
          AND oldest.refunded < oldest.starts
        ORDER BY oldest.at LIMIT 1) counted
$$;
