-- Why a job must not join these new jobs, or NULL. It keeps its group's turn while it waits, and so do the jobs that wait
-- for it. So a job in one of those groups could never start.
CREATE FUNCTION jobyard.group_deadlock(parent uuid, jobs json) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    waiter record;
    member text;
BEGIN
    WHILE parent IS NOT NULL LOOP
        SELECT j.type, j.group_key, (SELECT joined_by FROM jobyard.workflow WHERE id = j.workflow_id) AS joined_by INTO waiter
        FROM jobyard.live_job j WHERE j.id = parent AND j.finished_at IS NULL;
        IF waiter.group_key IS NOT NULL THEN
            SELECT type INTO member FROM json_populate_recordset(NULL::jobyard.new_job, jobs)
            WHERE group_key = waiter.group_key LIMIT 1;
            IF FOUND THEN
                RETURN format(
                    '%s could never run: it is in the group %s, whose turn %s keeps while it waits for the join. '
                    'Use .options(group=None) there, or another group.', member, to_json(waiter.group_key), waiter.type);
            END IF;
        END IF;
        parent := waiter.joined_by;
    END LOOP;
    RETURN NULL;
END $$;
