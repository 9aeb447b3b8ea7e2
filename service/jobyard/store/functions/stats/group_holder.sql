-- The job whose turn it is in each group. While it is `stopped`, its line does not move whatever room workers
-- have: it is backing off or snoozed, or has been running for over a minute. While it is `suspended` in a wait of its
-- handler's, the line is meant to stand still.
CREATE VIEW jobyard.group_holder AS
SELECT group_key, queue, state = 'discarded' AS locked,
       run_at > jobyard.clock() OR (claimed_at < jobyard.clock() - interval '1 minute') IS TRUE AS stopped,
       (waits_for IN ('message', 'sleep', 'join')) IS TRUE AS suspended
FROM jobyard.live_job WHERE holds_group;
