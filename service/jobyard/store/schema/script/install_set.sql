IF _is_new THEN
{{private}}
    -- Every set copies jobs between the two tables with all the columns that they share now, known to it or not.
    FOR _each IN
        SELECT regexp_replace(pg_get_functiondef(p.oid), '/[*]carried[*]/[^/]*/[*]end[*]/', list, 'g') AS definition
        FROM pg_proc p, (
            SELECT '/*carried*/ ' || string_agg(quote_ident(live.attname), ', ' ORDER BY live.attnum) || ' /*end*/' AS list
            FROM pg_attribute live JOIN pg_attribute finished USING (attname)
            WHERE live.attrelid = 'jobyard.live_job'::regclass AND finished.attrelid = 'jobyard.finished_job'::regclass
              AND live.attnum > 0 AND NOT live.attisdropped AND attname <> ALL ('{{set_by_the_move}}')
        ) shared
        WHERE pronamespace = _namespace AND strpos(prosrc, '/*carried*/') > 0 AND strpos(prosrc, list) = 0
    LOOP
        EXECUTE _each.definition;
    END LOOP;
END IF;

UPDATE jobyard.schema_version SET oldest_release = greatest(oldest_release, _oldest) WHERE _is_new;

SELECT checksum, numbers INTO _newest FROM jobyard.function_set ORDER BY numbers DESC, installed_at DESC LIMIT 1;
INSERT INTO jobyard.function_set AS s VALUES (_checksum, '{{release}}', _numbers, clock_timestamp())
ON CONFLICT (checksum) DO UPDATE
SET (release, numbers, installed_at) = (excluded.release, excluded.numbers, excluded.installed_at)
WHERE s.numbers < _numbers;

-- The public functions belong to the newest release. Their first two parameters tell them from an app's own.
IF FOUND AND (_newest.numbers > _numbers OR _found > _version) IS NOT TRUE THEN
    _existing := ARRAY(SELECT oid FROM pg_proc WHERE pronamespace = _namespace);
{{public}}
    FOR _name, _former, _current IN
        SELECT proname, min(oid) FILTER (WHERE oid = ANY (_existing)), min(oid) FILTER (WHERE oid <> ALL (_existing))
        FROM pg_proc
        WHERE pronamespace = _namespace
          AND (proname, proargnames[1], proargnames[2]) IN (
              ('enqueue', 'type', 'args'), ('send', 'job_id', 'name'),
              ('pause', 'scope', 'name'), ('resume', 'scope', 'name'), ('limit_tenant', 'tenant', 'weight'))
        GROUP BY proname
    LOOP
        CONTINUE WHEN _current IS NULL;
        EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', _current::regprocedure);
        -- With a new parameter it is a new function. It gets exactly the grants of the former.
        CONTINUE WHEN _former IS NULL;
        FOR _each IN
            SELECT p.oid = _former AS had, is_grantable,
                   CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS grantee
            FROM pg_proc p, aclexplode(coalesce(proacl, acldefault('f', proowner)))
            WHERE p.oid IN (_former, _current) AND grantee <> proowner ORDER BY had
        LOOP
            EXECUTE format(
                CASE WHEN NOT _each.had THEN 'REVOKE ALL ON FUNCTION %s FROM %s'
                     WHEN _each.is_grantable THEN 'GRANT EXECUTE ON FUNCTION %s TO %s WITH GRANT OPTION'
                     ELSE 'GRANT EXECUTE ON FUNCTION %s TO %s' END, _current::regprocedure, _each.grantee);
        END LOOP;
        -- Dropping the former would fail the calls that are under way. So it joins the set that it calls, if that stays.
        BEGIN
            EXECUTE format(
                CASE WHEN _newest.checksum IS NULL THEN 'DROP FUNCTION %s' ELSE 'ALTER FUNCTION %s RENAME TO %I' END,
                _former::regprocedure, _name || '_' || _newest.checksum);
        EXCEPTION WHEN dependent_objects_still_exist THEN
            -- An app's own object is tied to it, and what it called is gone. It stays, and passes its calls on.
            EXECUTE format('ALTER FUNCTION %s RENAME TO former_%s', _former::regprocedure, _name);
            EXECUTE (
                SELECT format(
                    'CREATE OR REPLACE FUNCTION jobyard.former_%s(%s) RETURNS %s LANGUAGE sql AS %L',
                    _name, pg_get_function_arguments(oid), pg_get_function_result(oid),
                    (SELECT 'SELECT jobyard.' || _name || '(' || string_agg(chr(36) || n, ', ' ORDER BY n) || ')'
                     FROM generate_series(1, pronargs) n))
                FROM pg_proc WHERE oid = _former);
        END;
    END LOOP;
END IF;
