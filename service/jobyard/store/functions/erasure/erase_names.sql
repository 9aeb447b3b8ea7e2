-- For the end of an erasure, which the caller has locked: takes its tenant or tag and its own limit keys out of every
-- table. While a job has a tenant or a key, that one's pause and limit stay. Returns how many jobs of the subject are
-- left, up to 10,000. An erasure that was stopped is not `complete`, and takes out only the keys.
CREATE FUNCTION jobyard.erase_names(b jobyard.bulk, complete boolean) RETURNS integer
LANGUAGE plpgsql
SET enable_seqscan = off SET jit = off SET lock_timeout = '500ms' SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    remaining constant integer := (SELECT count(*) FROM (SELECT FROM jobyard.jobs_of(b.subject) LIMIT 10000) rest);
    keys constant text[] := ARRAY(
        SELECT key FROM unnest(b.own_keys) key WHERE NOT EXISTS (SELECT FROM jobyard.live_job WHERE limit_key = key));
    whose constant jsonb := CASE WHEN complete THEN b.subject END;
    of_tenant constant text := CASE WHEN remaining = 0 THEN whose ->> 'tenant' END;
    named constant text := coalesce(whose ->> 'tenant', whose ->> 'tag');
    -- The name as a word of a free text. A very short one, such as 42, would mostly be something else there.
    word constant text := CASE WHEN length(named) > 3 THEN
        E'(?<![\\w-])' || regexp_replace(named, E'(\\W)', E'\\\\\\1', 'g') || E'(?![\\w-])' END;
BEGIN
    DELETE FROM jobyard.job_limit WHERE (scope = 'key' AND name = ANY (keys)) OR (scope = 'tenant' AND name = of_tenant);
    DELETE FROM jobyard.pause WHERE (scope = 'key' AND name = ANY (keys)) OR (scope = 'tenant' AND name = of_tenant);
    DELETE FROM jobyard.rate_use WHERE (scope = 'key' AND name = ANY (keys)) OR (scope = 'tenant' AND name = of_tenant);
    DELETE FROM jobyard.breaker WHERE key = ANY (keys);
    DELETE FROM jobyard.key_bookmark WHERE key = ANY (keys);
    -- A job that has joined the key's line since has a row that this statement does not see, or is seen itself.
    DELETE FROM jobyard.limit_wakeup w
    WHERE key = ANY (keys) AND NOT EXISTS (SELECT FROM jobyard.live_job WHERE limit_key = w.key);

    PERFORM pg_advisory_xact_lock(hashtext('jobyard.roll_up_stats'), 0);
    UPDATE jobyard.tally SET snoozed_key = NULL WHERE snoozed_key = ANY (keys);
    UPDATE jobyard.type_rollup SET snoozed_keys = snoozed_keys - keys WHERE snoozed_keys <> '{}' AND snoozed_keys ?| keys;
    UPDATE jobyard.tally SET error = split_part(error, ': ', 1) WHERE error ~ word;
    UPDATE jobyard.cause SET error = split_part(error, ': ', 1) WHERE error ~ word;

    PERFORM jobyard.erase_incident_words(ARRAY(
        SELECT id FROM jobyard.incident i
        WHERE subject = ANY (keys || (whose ->> 'tenant')) OR EXISTS (
            SELECT FROM jsonb_array_elements(i.said) words, LATERAL (
                SELECT words ->> 'title' UNION ALL SELECT part ->> 'words' FROM jsonb_array_elements(words -> 'parts') part
            ) texts (said)
            -- The last three follow the words of verdicts that name a tenant or a key without having it as their subject.
            WHERE texts.said ~ word OR strpos(texts.said, ' tenant ' || (whose ->> 'tenant') || ' is limited to ') > 0
               OR strpos(texts.said, ' Tenant ' || (whose ->> 'tenant') || ' has most of ') > 0
               OR substring(texts.said FROM ' key (.+?)(?: is limited to | since release |: |$)') = ANY (keys))));

    PERFORM jobyard.erase_audit_words(ARRAY(
        SELECT id FROM jobyard.audit
        WHERE (starts_with(action, 'key.') AND target = ANY (keys))
           OR (starts_with(action, 'tenant.') AND target = whose ->> 'tenant')
           OR strpos(detail ->> 'about', whose ->> 'words') > 0 OR detail ->> 'about' ~ ('search .*' || word)),
        '{key,tenant}');
    UPDATE jobyard.audit SET reason = regexp_replace(reason, word, '[erased]', 'g') WHERE reason ~ word;
    UPDATE jobyard.pause SET reason = regexp_replace(reason, word, '[erased]', 'g') WHERE reason ~ word;
    UPDATE jobyard.bulk SET entry = entry || jsonb_build_object('reason', regexp_replace(entry ->> 'reason', word, '[erased]', 'g'))
    WHERE entry ->> 'reason' ~ word;
    -- A count that nobody has confirmed still has its search, and a dry run of this erasure has the name.
    DELETE FROM jobyard.bulk WHERE state = 'counted' AND strpos(about, whose ->> 'words') > 0;
    -- One whose jobs are gone may name their group or their key.
    DELETE FROM jobyard.bulk c WHERE state = 'counted' AND action <> 'erase' AND NOT EXISTS (
        SELECT FROM jobyard.any_job
        WHERE id = ANY (ARRAY(SELECT jsonb_array_elements_text(c.examples -> 'sample')::uuid)))
        AND examples -> 'sample' <> '[]';
    UPDATE jobyard.bulk SET about = kept_about WHERE state = 'counted' AND action <> 'erase' AND about <> kept_about;
    UPDATE jobyard.bulk SET about = 'all matches of an erased filter', entry = entry #- '{detail,about}'
    WHERE strpos(about, whose ->> 'words') > 0 OR about ~ ('search .*' || word);
    RETURN remaining;
END $$;
