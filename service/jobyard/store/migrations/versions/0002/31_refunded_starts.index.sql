-- No other index matches its expression, so the planner cannot mistake it.
CREATE INDEX rate_use_refunded ON jobyard.rate_use ((CASE WHEN refunded > 0 THEN name END), at)
    WHERE CASE WHEN refunded > 0 THEN name END IS NOT NULL;
