CREATE INDEX live_job_waiting_for_turn ON jobyard.live_job (group_key, run_at, seq)
    WHERE group_key IS NOT NULL AND NOT holds_group AND waits_for IS NULL AND finished_at IS NULL;
CREATE INDEX live_job_waiting_for_limit ON jobyard.live_job (limit_key, (tenant IS NULL), (-priority), run_at, seq)
    WHERE waits_for = 'limit';
