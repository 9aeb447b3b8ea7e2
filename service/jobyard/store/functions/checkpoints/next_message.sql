-- Where the oldest message of this name is that a job has not received, if it was sent by then.
-- The range and the order leave the planner one index. With the primary key it would read every message that the job has had.
CREATE FUNCTION jobyard.next_message(of_job uuid, message_name text, sent_by timestamptz DEFAULT 'infinity') RETURNS tid
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_sort = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (
        SELECT ctid FROM jobyard.message
        WHERE job_id = of_job AND name BETWEEN message_name AND message_name AND received_by IS NULL AND sent_at <= sent_by
        ORDER BY name, id LIMIT 1);
END $$;
