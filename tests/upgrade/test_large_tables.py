"""On large tables a migration takes steps, which hold up no enqueue and can be interrupted."""

import asyncio

import psycopg
import pytest

from jobyard import DatabaseError, migrate, migrate_sync
from jobyard.store.schema import script
from jobyard.store.schema.release import SCHEMA_VERSION
from tests.support import eventually
from tests.support.sql import open_sql
from tests.upgrade import dumping
from tests.upgrade.releases import NEXT_MIGRATION, built

WAITING = """
    INSERT INTO "jobyard".live_job (id, type, queue, args, created_at, run_at, state, held, throttled, workflow_id)
    SELECT gen_random_uuid(), 'work', 'default', '{}', now(), now(), 'pending', n % 4 < 2, n % 4 = 2,
           CASE n % 4 WHEN 0 THEN gen_random_uuid() END
    FROM generate_series(1, 12000) n"""
REASONS = "SELECT waits_for, count(*) FROM jobyard.live_job WHERE state = 'pending' GROUP BY 1"
CONVERTED = dict.fromkeys(("workflow", "activation", "limit", None), 3000)
BUILDING = "SELECT pid FROM pg_stat_progress_create_index WHERE datname = current_database() AND phase LIKE 'waiting%'"


@pytest.fixture
async def large(old):
    await old.execute(WAITING)
    return old


@pytest.fixture
async def other(bare_url):
    connection = await open_sql(bare_url)
    yield connection
    connection.terminate()


async def test_several_migrations_at_once_convert_every_row_and_make_the_same_schema(large, bare_url, fresh_dump):
    await asyncio.gather(migrate(bare_url), migrate(bare_url), migrate(large))
    assert dict(await large.fetch(REASONS)) == CONVERTED
    assert dumping.schema_dump(bare_url) == fresh_dump


async def test_enqueues_go_on_while_an_index_is_built_and_an_interrupted_build_is_redone(
    large, other, bare_url, fresh_dump
):
    await other.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")  # A concurrent build waits for this.
    migrating = asyncio.create_task(migrate(bare_url))
    builder = await eventually(lambda: large.fetchval(BUILDING))
    await large.execute("SET lock_timeout = '1ms'; SELECT jobyard.enqueue('work')")
    # The first release still writes the old columns.
    await large.execute("UPDATE jobyard.live_job SET held = false, throttled = true WHERE seq = 1")
    await large.execute("SELECT pg_terminate_backend($1)", builder)
    with pytest.raises(DatabaseError):
        await migrating

    await other.execute("COMMIT")
    await migrate(bare_url)
    assert dict(await large.fetch(REASONS)) == CONVERTED | {"activation": 2999, "limit": 3001}
    assert await large.fetch("SELECT FROM pg_index WHERE NOT indisvalid") == []
    assert dumping.schema_dump(bare_url) == fresh_dump


async def test_a_migration_that_stops_before_its_last_step_keeps_the_old_release_working(old, bare_url, fresh_dump):
    *preparation, _ = script.in_steps("jobyard", "0001")
    for statement in preparation:
        await old.execute(statement)
    await old.execute("SELECT jobyard.enqueue('work')")
    await migrate(bare_url)
    assert dumping.schema_dump(bare_url) == fresh_dump


async def test_a_users_connection_gets_its_settings_back_and_keeps_no_lock(large, bare_url):
    def work():
        with psycopg.connect(bare_url, autocommit=True, options="-c statement_timeout=20s") as conn:
            migrate_sync(conn)
            left = "SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'advisory'"
            return conn.execute(f"SELECT current_setting('statement_timeout'), ({left})").fetchone()

    assert await asyncio.to_thread(work) == ("20s", 0)
    assert dict(await large.fetch(REASONS)) == CONVERTED


async def test_a_transaction_is_refused_unless_it_accepts_long_locks(large, bare_url, fresh_dump):
    with pytest.raises(DatabaseError, match=r"live_job is too large.*outside any transaction.*long_locks = on$"):
        async with large.transaction():
            await migrate(large)
    async with large.transaction():
        await large.execute("SET LOCAL jobyard_migration.long_locks = on")
        await migrate(large)
    assert dict(await large.fetch(REASONS)) == CONVERTED
    assert dumping.schema_dump(bare_url) == fresh_dump


async def test_a_migration_gives_way_to_a_long_transaction_and_in_the_end_says_so(old, other, bare_url, monkeypatch):
    await other.execute("BEGIN; SELECT FROM jobyard.live_job")
    with monkeypatch.context() as impatient:
        impatient.setattr(script, "PATIENCE", 0)
        with pytest.raises(DatabaseError, match="A long transaction"):
            await migrate(bare_url)

    migrating = asyncio.create_task(migrate(bare_url))
    blocked = "SELECT true FROM pg_locks WHERE relation = 'jobyard.live_job'::regclass AND NOT granted"
    for _ in range(3):
        await eventually(lambda: old.fetchval(blocked))
        await old.execute("SELECT jobyard.enqueue('work')")
    assert not migrating.done()
    await other.execute("COMMIT")
    await migrating
    assert await old.fetchval("SELECT count(*) FROM jobyard.any_job") == 3


def test_an_index_file_is_read_whole_or_refused(tmp_path, monkeypatch):
    monkeypatch.setitem(script.MIGRATIONS, "9000", tmp_path)
    path = tmp_path / "10_by_type.index.sql"
    path.write_text(
        "-- One; two.\n  CREATE INDEX IF NOT EXISTS a ON jobyard.t (x);\nCREATE UNIQUE INDEX b ON jobyard.t (y)"
    )
    assert [step for step in script.in_steps("s", SCHEMA_VERSION) if step.startswith("CREATE")] == [
        'CREATE INDEX CONCURRENTLY IF NOT EXISTS a ON "s".t (x)',
        'CREATE UNIQUE INDEX CONCURRENTLY IF NOT EXISTS b ON "s".t (y)',
    ]
    path.write_text("ALTER TABLE jobyard.t ADD z text;")
    with pytest.raises(ValueError, match="may hold only"):
        script.one_statement("s")


async def test_no_table_is_locked_while_a_later_migration_waits_for_a_vacuum(old, other, bare_url, tmp_path):
    later = built(tmp_path, (f"{NEXT_MIGRATION}/10_more.sql", None, "ALTER TABLE jobyard.rollup ADD more text;"))
    await other.execute("BEGIN; LOCK jobyard.rollup IN SHARE UPDATE EXCLUSIVE MODE")
    migrating = asyncio.create_task(asyncio.to_thread(later.migrate, bare_url))
    await eventually(
        lambda: old.fetchval("SELECT true FROM pg_locks WHERE relation = 'jobyard.rollup'::regclass AND NOT granted")
    )
    await old.execute("SET lock_timeout = '1ms'; SELECT jobyard.enqueue('work')")
    await other.execute("COMMIT")
    await migrating
