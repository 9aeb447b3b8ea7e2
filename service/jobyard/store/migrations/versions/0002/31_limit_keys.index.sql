CREATE INDEX live_job_of_limit_key
    ON jobyard.live_job (limit_key, (coalesce(waits_for, state)), queue, (-priority), run_at, seq)
    WHERE limit_key IS NOT NULL;
CREATE INDEX rate_use_carried ON jobyard.rate_use (name, counts_until) WHERE carried_rate IS NOT NULL;
CREATE INDEX limit_wakeup_of_key ON jobyard.limit_wakeup (key, look_at);
