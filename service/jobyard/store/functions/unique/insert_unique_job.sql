-- Applies one job's unique policy. The caller holds the rows of its keys.
-- Returns the job that was met and what was done about it, or NULLs when the job was added.
CREATE FUNCTION jobyard.insert_unique_job(job jobyard.new_job, OUT met uuid, OUT outcome text)
LANGUAGE plpgsql AS $$
DECLARE
    now constant timestamptz := jobyard.clock();
    period constant interval := job.unique_period * interval '1 second';
    since constant timestamptz := coalesce(now - period, '-infinity');
    finished_counts constant boolean := job.unique_states && '{completed,cancelled,discarded}';
    merges constant boolean := job.on_conflict NOT IN ('ignore', 'reject');
    has_snapshot constant boolean := current_setting('transaction_isolation') IN ('repeatable read', 'serializable');
    keys constant text[] := jobyard.keys_of(job);
    other record;
    change text;
    finished uuid[] := '{}';
    was_due timestamptz;
BEGIN
    job.unique_key := keys[1];
    LOOP
        -- A job that is about to be cancelled or to expire will not do the work, so it stands in for nobody.
        SELECT j.id, j.state NOT IN ('active', 'discarded') AS waits, j.run_at, j.expires_at, j.args INTO other
        FROM jobyard.keys_to_search(keys) its_key, LATERAL (
            SELECT j.id, j.seq, j.state, j.run_at, j.expires_at, j.args FROM jobyard.live_job j
            WHERE j.unique_key = its_key AND j.state = ANY (job.unique_states) AND j.created_at > since
              AND j.cancel_requested_at IS NULL AND j.id <> ALL (finished)
              AND (j.expires_at IS NULL OR j.expires_at > now + jobyard.elapsed() OR j.state IN ('active', 'discarded'))
              AND NOT (merges AND (j.state IN ('active', 'discarded') OR jobyard.has_checkpoints(j.id)))
              AND (coalesce(job.options, j.options) IS NULL
                   OR NOT jobyard.defaults_differ(job, j.args, j.options -> 'defaults'))
            ORDER BY j.seq DESC LIMIT 1) j
        ORDER BY j.seq DESC LIMIT 1;
        change := CASE WHEN has_snapshot AND other.id IS NOT NULL THEN jobyard.changed_since_snapshot(other.id) END;
        IF change = 'finished' AND (merges OR NOT finished_counts) THEN
            finished := finished || other.id;
            CONTINUE;
        END IF;
        EXIT WHEN change IS NOT NULL OR other.waits IS NOT TRUE OR job.on_conflict = 'reject';
        -- It may have run, and begun to wait, while the lock was awaited.
        CONTINUE WHEN NOT jobyard.hold_job(other.id, other.run_at);
        EXIT WHEN NOT (merges AND jobyard.has_checkpoints(other.id));
    END LOOP;
    met := other.id;
    IF met IS NOT NULL AND merges AND job.on_conflict <> 'append' THEN
        PERFORM jobyard.write_appends(met);  -- Or the commit would add them to what has replaced them.
    END IF;
    IF met IS NOT NULL AND job.on_conflict IN ('replace', 'replace_keep_time') THEN
        job.args := coalesce(jobyard.with_given_defaults(job.args, other.args, job.options -> 'defaults'), job.args);
    END IF;

    IF merges AND (met IS NULL OR (change IS NOT NULL AND job.on_conflict = 'append')) THEN
        NULL;
    ELSIF change IS NOT NULL THEN
        -- Whether it is a duplicate depends on a state that cannot be seen. And a replacement that must wait for
        -- upkeep has to be the job that later requests meet.
        IF NOT merges OR job.waits_for IS NOT NULL OR 'pending' <> ALL (job.unique_states) THEN
            RAISE serialization_failure USING MESSAGE = format(
                'could not serialize access: job %s, which has the same unique key, has changed', met);
        END IF;
        job.waits_for := 'replacing';
        INSERT INTO jobyard.deferred_enqueue (replacement, replaced, keeps_time)
        VALUES (job.id, met, job.on_conflict LIKE '%keep_time');
        PERFORM jobyard.wake_workers('');
    ELSIF job.on_conflict IN ('supersede', 'supersede_keep_time') THEN
        was_due := jobyard.supersede_job(met);
        IF job.on_conflict = 'supersede_keep_time' AND was_due < coalesce(job.expires_at, 'infinity') THEN
            job.run_at := was_due;
        END IF;
    ELSIF job.on_conflict = 'append' THEN
        outcome := CASE WHEN jobyard.append_to_job(met, job) THEN 'appended' END;
    ELSIF merges AND EXISTS (SELECT FROM jobyard.doubtful_attempt WHERE job_id = met) THEN
        -- An HTTP worker may yet answer for the earlier arguments, so the new ones need an id of their own.
        PERFORM jobyard.supersede_job(met);
        IF job.on_conflict = 'replace_keep_time' AND other.run_at < coalesce(job.expires_at, 'infinity') THEN
            job.run_at := other.run_at;
        END IF;
    ELSIF merges THEN
        PERFORM jobyard.replace_job(met, job);
        outcome := 'replaced';
    ELSE
        -- The job now stands in for this request too, so it must not expire sooner.
        IF other.expires_at < coalesce(job.expires_at, 'infinity') AND other.waits AND job.on_conflict = 'ignore' THEN
            UPDATE jobyard.live_job SET expires_at = job.expires_at WHERE id = met;
        END IF;
        IF met IS NULL AND finished_counts THEN
            -- A period may be longer than retention. A job that history has dropped counts as completed.
            SELECT k.job_id INTO met FROM jobyard.history h, jobyard.unique_key k
            LEFT JOIN LATERAL (
                SELECT f.state, f.args, f.options FROM jobyard.any_job f
                WHERE f.id = k.job_id AND f.finished_at IS NOT NULL LIMIT 1) f ON true
            WHERE k.key = ANY (keys) AND k.created_at > since
              AND NOT jobyard.defaults_differ(
                  job, coalesce(f.args, k.given), coalesce(f.options -> 'defaults', k.defaults))
              AND coalesce(
                  f.state, k.ended_as,
                  CASE WHEN period IS NOT NULL AND k.created_at < now - h.retention
                            AND NOT EXISTS (SELECT FROM jobyard.live_job l WHERE l.id = k.job_id)
                       THEN 'completed' END
              ) = ANY (job.unique_states);
        END IF;
        IF met IS NOT NULL THEN
            outcome := CASE job.on_conflict WHEN 'reject' THEN 'rejected' ELSE 'duplicate' END;
        END IF;
    END IF;

    IF outcome IN ('duplicate', 'appended') AND other.waits AND job.options -> 'defaults' IS NOT NULL THEN
        PERFORM jobyard.take_on_given_defaults(met, job);
    ELSIF outcome IS NULL THEN
        met := NULL;
        PERFORM jobyard.insert_jobs(json_build_array(job));
        UPDATE jobyard.unique_key
        SET job_id = job.id, created_at = now, ended_as = NULL, (counts_when_finished, keep_until, defaults, given) = (
            SELECT * FROM jobyard.key_entry(job.args, job.options, job.unique_period, job.unique_states))
        WHERE key = ANY (keys);
    END IF;
END $$;
