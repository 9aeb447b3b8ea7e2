-- It replaces live_job_claimable. The jobs with no tenant are together, so a claim reaches them behind any flood.
CREATE INDEX live_job_ready ON jobyard.live_job (queue, (tenant IS NULL), (-priority), run_at, seq)
    WHERE state = 'available';
-- Tenants' jobs in each queue and in each key's line. functions/turns/tenants_jobs.sql explains the expressions.
CREATE INDEX live_job_in_turn ON jobyard.live_job (
    hashtextextended(CASE WHEN waits_for IS NULL THEN queue ELSE ' ' || limit_key END, priority),
    (abs(hashtextextended(tenant, 0) / 4) + 1), run_at, seq)
    WHERE tenant IS NOT NULL AND (state = 'available' OR waits_for = 'limit');
