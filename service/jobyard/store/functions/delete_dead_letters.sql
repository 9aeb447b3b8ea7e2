-- Deletes those of the jobs that are dead letters, and returns them. A group that one had locked goes on.
CREATE OR REPLACE FUNCTION jobyard.delete_dead_letters(ids uuid[]) RETURNS uuid[]
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET lock_timeout = '500ms' AS $$
DECLARE
    deleted uuid[];
    unlocked text[];
BEGIN
    WITH locked AS MATERIALIZED (
        SELECT id, state FROM jobyard.live_job WHERE id = ANY (ids) ORDER BY worker_id, claim, id FOR UPDATE
    ), gone AS (
        DELETE FROM jobyard.live_job WHERE id = ANY (ARRAY(SELECT id FROM locked WHERE state = 'discarded'))
        RETURNING id, group_key, holds_group
    )
    SELECT array_agg(id), array_agg(group_key) FILTER (WHERE holds_group) INTO deleted, unlocked FROM gone;
    PERFORM jobyard.wake_groups(unlocked);
    RETURN coalesce(deleted, '{}');
END $$;
