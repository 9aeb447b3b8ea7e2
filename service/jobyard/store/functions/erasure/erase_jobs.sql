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
BEGIN
    PERFORM jobyard.cancel_jobs(ids);
    ended := ARRAY(SELECT unnest(ids) EXCEPT SELECT id FROM jobyard.live_job WHERE id = ANY (ids) AND state = 'active');
    SELECT array_agg(workflow_id) FILTER (WHERE workflow_id IS NOT NULL), array_agg(step) FILTER (WHERE workflow_id IS NOT NULL),
           array_agg(group_key), array_agg(unique_key)
    INTO flows, steps, groups, keys FROM jobyard.any_job WHERE id = ANY (ended);

    PERFORM jobyard.erase_failures(ended);
    PERFORM jobyard.erase_audit_words(ARRAY(
        SELECT DISTINCT audit_id FROM jobyard.audit_jobs WHERE job_ids && ended AND audit_id <> entry), '{group}');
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

    UPDATE jobyard.workflow SET name = NULL, checkpoint = '[erased]' WHERE joined_by = ANY (ended);
    PERFORM jobyard.erase_steps(flows, steps) WHERE flows IS NOT NULL;
    -- That includes one that an operator was bringing back from history at this moment.
    RETURN ARRAY(SELECT id FROM jobyard.live_job WHERE id = ANY (ids));
END $$;
