-- Migrates jobyard's schema {{schema}} for release {{release}}. It is one statement, so it does all or nothing,
-- alone or inside a transaction of yours. Running it again is harmless.
DO $migration$
DECLARE
    _schema constant text := '{{schema}}';
    _version constant text := '{{version}}';
    _checksum constant text := '{{checksum}}';
    _numbers constant integer[] := '{{numbers}}';
    _oldest constant integer[] := '{{oldest}}';
    _give_up_at constant timestamptz := clock_timestamp() + interval '{{patience}} seconds';
    _own_settings constant json := (
        SELECT json_object_agg(name, current_setting(name))
        FROM unnest('{role, lock_timeout, check_function_bodies, client_min_messages,
                      enable_seqscan, enable_bitmapscan, jit}'::text[]) name);
    _namespace oid;
    _found text;
    _locked boolean;
    _is_new boolean;
    _is_large boolean;
    _each record;
    _set record;
    _detail text;
    _newest record;
    _existing oid[];
    _name text;
    _former oid;
    _current oid;
BEGIN
    IF current_setting('server_version_num')::integer < 140000 THEN
        RAISE SQLSTATE 'JY100' USING MESSAGE = 'jobyard needs PostgreSQL 14 or later. Upgrade the server.';
    ELSIF current_setting('server_encoding') <> 'UTF8' THEN
        RAISE SQLSTATE 'JY100' USING MESSAGE = format(
            'jobyard needs a database whose encoding is UTF8. %I is not one.', current_database());
    END IF;

    -- While a statement waits for a table, every enqueue waits behind it. So a try gives way after a moment,
    -- which undoes it and frees its locks.
    LOOP
        BEGIN
            SET LOCAL lock_timeout = '200ms';
            SET LOCAL client_min_messages = warning;
            SET LOCAL check_function_bodies = off;  -- Functions call one another.

{{body}}

            EXIT;
        EXCEPTION WHEN dependent_objects_still_exist THEN
            GET STACKED DIAGNOSTICS _detail = PG_EXCEPTION_DETAIL;
            RAISE SQLSTATE 'JY100' USING MESSAGE = format(
                'Something of yours is tied to a part of the schema that must go, so the schema was not upgraded. '
                'Drop it, migrate, and create it again: %s.', replace(_detail, chr(10), '; '));
        WHEN lock_not_available OR deadlock_detected THEN
            IF clock_timestamp() > _give_up_at THEN
                RAISE SQLSTATE 'JY100' USING MESSAGE =
                    'A long transaction or another migration holds a lock on jobyard''s tables, so the schema was not '
                    'upgraded. Find it in pg_stat_activity, end it or wait for it, and migrate again.';
            END IF;
            PERFORM pg_sleep(0.2 + random() / 2);
        END;
    END LOOP;

{{report}}
    PERFORM set_config(key, value, true) FROM json_each_text(_own_settings);
END $migration$;
