-- Enqueues one job in the caller's transaction, for triggers and other languages. Returns its id, or the
-- id of the job that has its unique key. NULL for an option means its default.
-- What Python would refuse raises invalid_parameter_value, and on_conflict => 'reject' unique_violation.
--
-- It runs with its owner's rights, so its callers need none on the tables. Only roles that are granted it may call it.
-- Durations pass through JSON as text, which a lower extra_float_digits would round.
-- A new parameter goes last and has a default, so that every existing call keeps its meaning.
CREATE OR REPLACE FUNCTION jobyard.enqueue(
    type text, args jsonb DEFAULT NULL,
    queue text DEFAULT NULL, priority integer DEFAULT NULL,
    delay interval DEFAULT NULL, run_at timestamptz DEFAULT NULL, expires_at timestamptz DEFAULT NULL,
    timeout interval DEFAULT NULL, retry jsonb DEFAULT NULL, restart_after_crash boolean DEFAULT NULL,
    group_key text DEFAULT NULL, lock_on_failure boolean DEFAULT NULL,
    is_unique boolean DEFAULT NULL, unique_key text DEFAULT NULL, on_conflict text DEFAULT NULL,
    unique_args text[] DEFAULT NULL, unique_queue boolean DEFAULT NULL, unique_meta text[] DEFAULT NULL,
    unique_period interval DEFAULT NULL, unique_states text[] DEFAULT NULL, unique_items text DEFAULT NULL,
    limit_key text DEFAULT NULL, limit_concurrency integer DEFAULT NULL, limit_rate integer DEFAULT NULL,
    limit_per interval DEFAULT NULL,
    flags text[] DEFAULT NULL, meta jsonb DEFAULT NULL, tags text[] DEFAULT NULL,
    limit_break_after integer DEFAULT NULL, tenant text DEFAULT NULL)
RETURNS uuid
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET extra_float_digits = 1 AS $$
DECLARE
    job jobyard.new_job;
    options jsonb := '{}';
    has_policy constant boolean := num_nonnulls(
        unique_key, on_conflict, unique_args, unique_queue, unique_meta, unique_period, unique_states, unique_items) > 0;
    met record;
BEGIN
    IF (type COLLATE "C" ~ '^[A-Za-z0-9_][A-Za-z0-9_.:-]{0,254}$') IS NOT TRUE THEN
        PERFORM jobyard.refuse('%L cannot name a job type. Use up to 255 letters, digits and _ . : -.', type);
    ELSIF delay IS NOT NULL AND run_at IS NOT NULL THEN
        PERFORM jobyard.refuse('delay and run_at both say when the job is due. Give only one.');
    ELSIF expires_at <= run_at THEN
        PERFORM jobyard.refuse('%s would expire before it is due. Put expires_at after run_at.', type);
    ELSIF least(run_at, expires_at) < '1900-01-01Z' OR greatest(run_at, expires_at) >= '9999-01-01Z' THEN
        PERFORM jobyard.refuse('run_at and expires_at must fall in the years 1900 to 9998.');
    ELSIF lock_on_failure AND group_key IS NULL THEN
        PERFORM jobyard.refuse('%s has lock_on_failure but no group to lock. Give it a group_key.', type);
    ELSIF has_policy AND NOT is_unique THEN
        PERFORM jobyard.refuse('is_unique is false, but a unique option is given. Leave one out.');
    ELSIF limit_key IS NULL AND num_nonnulls(limit_concurrency, limit_rate, limit_per, limit_break_after) > 0 THEN
        PERFORM jobyard.refuse('A limit needs a limit_key, which the jobs that share it have in common.');
    END IF;

    job.id := jobyard.new_id();
    job.type := type;
    job.queue := coalesce(jobyard.check_queue(queue), 'default');
    job.args := jobyard.check_object(coalesce(args, '{}'), 'args', 65);  -- 64 levels in each argument
    job.meta := jobyard.check_object(nullif(meta, '{}'), 'meta', 64);
    job.priority := jobyard.check_integer(priority, 'priority', -100, 100);
    job.delay := jobyard.check_duration(delay, 'delay', zero => true);
    job.run_at := run_at;
    job.expires_at := expires_at;
    job.restart_after_crash := restart_after_crash;
    job.tenant := jobyard.check_key(btrim(tenant, E' \t\r\n'), 'tenant');
    job.group_key := jobyard.check_key(group_key, 'group_key');
    job.lock_on_failure := lock_on_failure;
    job.limit_key := jobyard.check_key(limit_key, 'limit_key');
    IF flags IS NOT NULL THEN
        SELECT array_agg(DISTINCT jobyard.check_key(coalesce(flag, ''), 'A flag') COLLATE "C") INTO job.flags
        FROM unnest(flags) flag;
        PERFORM jobyard.check_integer(cardinality(job.flags), 'The number of flags', 0, 100);
    END IF;
    IF tags IS NOT NULL THEN
        job.tags := jobyard.each_tag_once(tags);
        PERFORM jobyard.check_integer(cardinality(job.tags), 'The number of tags', 0, 100);
        PERFORM jobyard.check_key(coalesce(tag, ''), 'A tag') FROM unnest(job.tags) tag;
    END IF;

    IF timeout IS NOT NULL THEN
        options := options || jsonb_build_object('timeout', jobyard.check_duration(timeout, 'timeout', zero => false));
    END IF;
    IF retry IS NOT NULL THEN
        options := options || jsonb_build_object('retry', jobyard.check_retry(retry));
    END IF;
    IF limit_key IS NOT NULL THEN
        options := options || jsonb_build_object('limit', jsonb_build_object(
            'concurrency', jobyard.check_integer(limit_concurrency, 'limit_concurrency', 1, 1000000000),
            'rate', jobyard.check_integer(limit_rate, 'limit_rate', 1, 1000000000),
            'per', jobyard.check_duration(coalesce(limit_per, '1 second'), 'limit_per', zero => false))
            || jsonb_strip_nulls(jsonb_build_object(
                'break_after', jobyard.check_integer(limit_break_after, 'limit_break_after', 1, 1000000000))));
    END IF;
    job.options := nullif(options, '{}');
    IF is_unique OR has_policy THEN
        job := jobyard.with_unique_policy(
            job, unique_key, coalesce(on_conflict, 'ignore'), unique_args, unique_queue, unique_meta,
            unique_period, unique_states, unique_items);
    END IF;

    -- A trigger's statement may have waited for the row. Dated from its start, this job would pass in its group
    -- the job of whoever had the row first.
    job.delay := coalesce(job.delay, 0) + date_part('epoch', jobyard.elapsed());

    SELECT * INTO met FROM jobyard.enqueue_jobs(json_build_array(job), users_transaction => true);
    IF met.outcome = 'rejected' THEN
        RAISE unique_violation USING MESSAGE = format(
            'Job %s has the same unique key, so nothing was enqueued. Wait for it, cancel it, or choose another on_conflict.',
            met.id);
    END IF;
    RETURN coalesce(met.id, job.id);
END $$;
