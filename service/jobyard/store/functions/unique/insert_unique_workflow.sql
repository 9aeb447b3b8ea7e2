-- Applies a workflow's unique policy. The caller holds the row of its key.
-- Returns the workflow that was met, or NULL when this one's row was added. start_workflows adds its steps.
CREATE FUNCTION jobyard.insert_unique_workflow(w jobyard.new_workflow) RETURNS uuid
LANGUAGE plpgsql AS $$
DECLARE
    now constant timestamptz := jobyard.clock();
    period constant interval := w.unique_period * interval '1 second';
    since constant timestamptz := coalesce(now - period, '-infinity');
    its_key constant text := jobyard.workflow_key(w.unique_key);
    met uuid;
BEGIN
    SELECT other.id INTO met FROM unnest(w.unique_states) counted, LATERAL (
        SELECT id, created_at FROM jobyard.workflow WHERE unique_key = its_key AND state = counted AND created_at > since
        ORDER BY created_at DESC LIMIT 1) other
    ORDER BY other.created_at DESC LIMIT 1;

    IF met IS NOT NULL AND current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        -- Locking raises a serialization failure if it has ended since the snapshot. The lock itself is rolled back.
        BEGIN
            PERFORM FROM jobyard.workflow WHERE id = met FOR SHARE SKIP LOCKED;
            RAISE SQLSTATE 'JY002';
        EXCEPTION WHEN SQLSTATE 'JY002' THEN
            NULL;
        END;
    ELSIF met IS NULL AND period IS NOT NULL AND 'completed' = ANY (w.unique_states) THEN
        -- A period may be longer than retention. A workflow that has been dropped counts as completed.
        SELECT job_id INTO met FROM jobyard.unique_key k
        WHERE key = its_key AND created_at > since AND NOT EXISTS (SELECT FROM jobyard.workflow WHERE id = k.job_id);
    END IF;

    IF met IS NULL THEN
        INSERT INTO jobyard.workflow (id, name, state, created_at, schedule, turn, unique_key)
        VALUES (w.id, w.name, 'running', now, w.schedule, w.turn, its_key);
        UPDATE jobyard.unique_key SET job_id = w.id, created_at = now, keep_until = now + greatest(period, interval '1 hour')
        WHERE key = its_key;
    END IF;
    RETURN met;
END $$;
