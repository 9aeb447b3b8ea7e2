-- The jobs whose wait is over but which upkeep has yet to wake, and since when. Like a scheduled job whose time has come,
-- they are due, so that a queue with no worker does not look well. It reads no wait that goes on.
CREATE VIEW jobyard.ended_wait AS
SELECT job_id, min(at) AS ended_at FROM (
    SELECT job_id, until AS at FROM jobyard.checkpoint WHERE awaited AND until <= jobyard.clock()
    UNION ALL
    SELECT w.job_id, (
        SELECT min(coalesce(c.finished_at, (
            SELECT m.sent_at FROM jobyard.message m
            WHERE m.job_id = c.job_id AND m.name = c.message AND m.received_by IS NULL ORDER BY m.id LIMIT 1)))
        FROM jobyard.checkpoint c WHERE c.job_id = w.job_id AND c.awaited)
    FROM jobyard.job_wakeup w
) ends WHERE at IS NOT NULL GROUP BY job_id;
