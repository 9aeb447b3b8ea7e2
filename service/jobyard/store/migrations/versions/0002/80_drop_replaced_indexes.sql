-- live_job_of_limit_key replaces it. No other index matches its expression, so the planner cannot mistake it.
DROP INDEX jobyard.live_job_limited;
-- live_job_ready replaces it.
DROP INDEX jobyard.live_job_claimable;
-- limit_wakeup_of_key replaces it.
DROP INDEX jobyard.limit_wakeup_key;
