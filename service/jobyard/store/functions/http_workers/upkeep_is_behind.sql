-- Whether upkeep has work that may free more jobs. Its plan is pinned by the caller's settings.
CREATE FUNCTION jobyard.upkeep_is_behind() RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    now constant timestamptz := jobyard.clock();
BEGIN
    RETURN coalesce(
        (SELECT true FROM jobyard.live_job WHERE state IN ('scheduled', 'retryable') AND run_at <= now ORDER BY run_at DESC LIMIT 1),
        (SELECT true FROM jobyard.group_wakeup ORDER BY id DESC LIMIT 1),
        (SELECT true FROM jobyard.step_event ORDER BY workflow_id DESC, id DESC LIMIT 1),
        (SELECT true FROM jobyard.limit_wakeup WHERE look_at <= now ORDER BY look_at DESC LIMIT 1),
        (SELECT true FROM jobyard.lapsed_leases() LIMIT 1),
        false);
END $$;
