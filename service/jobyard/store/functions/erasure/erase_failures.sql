-- Takes these jobs' errors and reasons for snoozing out of the figures, the breakers, the pauses and the incidents.
-- The counts stay. Figures do not say which job a text is from, so they lose every text that is equal to one of these.
CREATE FUNCTION jobyard.erase_failures(ids uuid[]) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    types text[];
    crowded text[];  -- the types of jobs that have lost records of attempts, whose texts cannot be known
    texts text[];
    keys text[];
BEGIN
    UPDATE jobyard.breaker SET last_error = NULL WHERE job_id = ANY (ids);
    UPDATE jobyard.pause SET reason = NULL WHERE job_id = ANY (ids);

    SELECT array_agg(DISTINCT type), array_agg(DISTINCT type) FILTER (WHERE jsonb_array_length(attempts) >= 100),
           array_agg(DISTINCT said), array_agg(DISTINCT limit_key)
    INTO types, crowded, texts, keys
    FROM jobyard.any_job, jsonb_array_elements(attempts) record, LATERAL (VALUES
        (left(concat_ws(': ', record #>> '{error,type}', nullif(split_part(record #>> '{error,message}', E'\n', 1), '')), 200)),
        (record ->> 'snooze_reason')) words (said)
    WHERE id = ANY (ids) AND said <> '';
    IF types IS NULL THEN
        RETURN;
    END IF;

    -- Or a fold could copy a text from the tally after this has looked at where it goes.
    PERFORM pg_advisory_xact_lock(hashtext('jobyard.roll_up_stats'), 0);
    UPDATE jobyard.tally SET error = split_part(error, ': ', 1), snooze_reason = NULL
    WHERE type = ANY (types) AND (coalesce(error, snooze_reason) = ANY (texts) OR type = ANY (crowded));
    UPDATE jobyard.cause SET error = split_part(error, ': ', 1)
    WHERE type = ANY (types) AND (error = ANY (texts) OR type = ANY (crowded));
    UPDATE jobyard.type_rollup SET snooze_reasons = CASE WHEN type = ANY (crowded) THEN '{}' ELSE snooze_reasons - texts END
    WHERE type = ANY (types) AND snooze_reasons <> '{}' AND (snooze_reasons ?| texts OR type = ANY (crowded));
    PERFORM jobyard.erase_incident_words(ARRAY(
        SELECT id FROM jobyard.incident i
        WHERE (type = ANY (types) OR subject = ANY (keys)) AND (type = ANY (crowded) OR EXISTS (
            SELECT FROM unnest(texts) quoted WHERE strpos(i.said::text, btrim(to_jsonb(quoted)::text, '"')) > 0))));
END $$;
