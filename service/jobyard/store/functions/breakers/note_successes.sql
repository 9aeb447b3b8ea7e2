-- wake_limits for attempts that succeeded. If a key has a breaker, its wake-up row also says when the last one ended.
--
-- This may run in a handler's own transaction, so it locks nothing: apply_success changes the breaker later.
-- While a breaker is open only a probe counts, and not an attempt that was under way when it opened.
--
-- A key with neither a breaker nor a line needs no row. The caller has locked the jobs, so if a line forms before it
-- commits, advance_limits sees that and looks again. Only READ COMMITTED is sure to show a line that formed earlier.
CREATE FUNCTION jobyard.note_successes(results jobyard.key_result[]) RETURNS void
LANGUAGE plpgsql SET enable_nestloop = on SET enable_sort = off AS $$
DECLARE
    old_snapshot constant boolean := current_setting('transaction_isolation') <> 'read committed';
BEGIN
    INSERT INTO jobyard.limit_wakeup (key, look_at, succeeded_at)
    SELECT key, jobyard.clock(), succeeded_at FROM (
        SELECT done.key, CASE
            WHEN b.opened_at IS NOT NULL THEN CASE WHEN done.claimed_at >= b.counts_from THEN done.ended_at END
            WHEN coalesce(done.break_after, b.break_after, (
                SELECT break_after FROM jobyard.job_limit WHERE scope = 'key' AND name = done.key)) IS NOT NULL
            THEN done.ended_at END AS succeeded_at
        FROM (SELECT key, max(claimed_at) AS claimed_at, least(max(ended_at), jobyard.clock()) AS ended_at,
                     min(break_after) AS break_after
              FROM unnest(results) GROUP BY key) done
        LEFT JOIN LATERAL (SELECT * FROM jobyard.breaker WHERE key = done.key OFFSET 0) b ON true OFFSET 0) noted
    WHERE succeeded_at IS NOT NULL OR old_snapshot OR EXISTS (SELECT FROM jobyard.head_of_line(key));
    IF FOUND THEN
        PERFORM jobyard.wake_workers('');
    END IF;
END $$;
