-- The job whose turn it is in each group. While it is `stopped`, its line does not move whatever room workers
-- have: it is backing off or snoozed, has been running for over a minute, or waits for its tenant or key. While it is
-- `suspended` in a wait of its handler's, the line is meant to stand still.
CREATE VIEW jobyard.group_holder AS
SELECT group_key, queue, state = 'discarded' AS locked,
       run_at > jobyard.clock() OR (claimed_at < jobyard.clock() - interval '1 minute') IS TRUE
           OR CASE WHEN worker_id IS NULL AND num_nonnulls(tenant, limit_key) > 0
                   THEN jobyard.restraint_of((SELECT jobyard.restraints()), queue, tenant, limit_key, waits_for) IS NOT NULL
                   ELSE false END AS stopped,
       (waits_for IN ('message', 'sleep', 'join')) IS TRUE AS suspended
FROM jobyard.live_job WHERE holds_group;
