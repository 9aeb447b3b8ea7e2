-- Erases jobs in any state, with every copy of their values. The caller has locked them and their workflows, and
-- `entry` is its own in the audit trail. Returns those that it could only tell to stop, which must be passed again.
--
-- An unfinished job is cancelled first, so its group, its workflow and what it has joined go on as after any cancel.
CREATE FUNCTION jobyard.erase_jobs(ids uuid[], entry bigint) RETURNS uuid[]
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    ended uuid[];
    flows uuid[];
    steps integer[];
    groups text[];
    keys text[];
    flow uuid;
BEGIN
    PERFORM jobyard.cancel_jobs(ids);
    ended := ARRAY(SELECT unnest(ids) EXCEPT SELECT id FROM jobyard.live_job WHERE id = ANY (ids) AND state = 'active');
    SELECT array_agg(workflow_id) FILTER (WHERE workflow_id IS NOT NULL), array_agg(step) FILTER (WHERE workflow_id IS NOT NULL),
           array_agg(group_key), array_agg(unique_key)
    INTO flows, steps, groups, keys FROM jobyard.any_job WHERE id = ANY (ended);

    PERFORM jobyard.erase_failures(ended);
    PERFORM jobyard.erase_audit_words(ARRAY(
        SELECT DISTINCT audit_id FROM jobyard.audit_jobs WHERE job_ids && ended AND audit_id <> entry));
    DELETE FROM jobyard.unique_key WHERE key = ANY (keys) AND (job_id IS NULL OR job_id = ANY (ended));
    DELETE FROM jobyard.unique_key WHERE job_id = ANY (ended) AND counts_when_finished;
    PERFORM jobyard.delete_dead_letters(ended);
    PERFORM jobyard.forget_jobs(ended);

    -- A wake-up row holds the group's key, and an empty group needs none. A later member brings its own.
    DELETE FROM jobyard.group_wakeup WHERE id = ANY (ARRAY(
        SELECT id FROM jobyard.group_wakeup w
        WHERE group_key = ANY (groups) AND NOT EXISTS (
            SELECT FROM jobyard.live_job j
            WHERE j.group_key = w.group_key AND NOT j.holds_group AND j.waits_for IS NULL AND j.finished_at IS NULL)));

    UPDATE jobyard.step_event SET result = NULL
    WHERE workflow_id = ANY (flows) AND result IS NOT NULL AND (workflow_id, step) IN (SELECT * FROM unnest(flows, steps));
    UPDATE jobyard.workflow_step s SET result = NULL FROM unnest(flows, steps) erased (workflow_id, step)
    WHERE s.workflow_id = erased.workflow_id AND s.step = erased.step AND s.result IS NOT NULL;
    -- A workflow goes with its last job, once it has told whatever waits for it.
    FOR flow IN
        SELECT id FROM jobyard.workflow w WHERE id = ANY (flows) AND (
            SELECT true FROM jobyard.workflow_step s, LATERAL (SELECT FROM jobyard.any_job WHERE id = s.job_id LIMIT 1) job
            WHERE s.workflow_id = w.id ORDER BY s.step DESC LIMIT 1) IS NULL
    LOOP
        WHILE jobyard.advance_workflow(flow) > 0 LOOP END LOOP;
        DELETE FROM jobyard.workflow WHERE id = flow;
        DELETE FROM jobyard.workflow_step WHERE workflow_id = flow;
    END LOOP;
    -- That includes one that an operator was bringing back from history at this moment.
    RETURN ARRAY(SELECT id FROM jobyard.live_job WHERE id = ANY (ids));
END $$;
