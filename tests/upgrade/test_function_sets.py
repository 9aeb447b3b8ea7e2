"""Each release installs its own functions, and leaves the others' alone for as long as they may be needed."""

import asyncpg
import pytest

from jobyard import Client, SchemaMismatch, SyncClient, job, migrate
from jobyard.store.schema.function_set import CHECKSUM, resolve_names
from jobyard.store.schema.job_columns import CARRIED, SET_BY_THE_MOVE
from jobyard.version import VERSION
from tests.support import eventually, reaches
from tests.upgrade import dumping
from tests.upgrade.app import work
from tests.upgrade.releases import EVERY_KIND_OF_CHANGE, NEXT_SCHEMA, STORE, built, fixed_body

RELEASES = "SELECT ARRAY(SELECT release FROM jobyard.function_set ORDER BY numbers)"
OF_THIS_SET = f"""SELECT (SELECT count(*) FROM pg_proc WHERE proname LIKE '%{CHECKSUM}')
                       + (SELECT count(*) FROM pg_class WHERE relname LIKE '%{CHECKSUM}')"""
GRANTS = """SELECT ARRAY(
    SELECT proname || item::text FROM pg_proc, unnest(proacl) item WHERE proname IN ('enqueue', 'send')
    UNION ALL SELECT item::text FROM pg_class, unnest(relacl) item WHERE oid = 'jobyard.jobs'::regclass ORDER BY 1)"""


@pytest.fixture(scope="session")
def fixes(tmp_path_factory):
    """The next two releases. Each changes a function's body and no table."""
    return [built(tmp_path_factory.mktemp("fix"), fixed_body(f"fix {ahead}"), ahead=ahead) for ahead in (1, 2)]


async def complaint(sql):
    with pytest.raises(asyncpg.InvalidParameterValueError) as raised:
        await sql.execute("SELECT jobyard.enqueue('')")
    return str(raised.value)


async def test_a_fixed_function_is_installed_and_no_older_release_undoes_it(url, sql, fixes, migrate_with):
    assert "was upgraded" in await migrate_with(fixes[1], url)
    assert (await complaint(sql)).startswith("fix 2: ")
    before = dumping.schema_dump(url)
    await migrate(url)
    assert dumping.schema_dump(url) == before

    await migrate_with(fixes[0], url)
    assert (await complaint(sql)).startswith("fix 2: ")
    assert fixes[0].python("-m", "jobyard", "queues", "list", url=url).startswith("No queues")


async def test_a_fix_of_functions_alone_waits_for_no_reader_or_producer(url, connect, fixes, migrate_with):
    await (await connect()).execute("BEGIN; SELECT jobyard.enqueue('work'); TABLE jobyard.jobs; TABLE jobyard.any_job")
    assert "was upgraded" in await migrate_with(fixes[0], url)


@pytest.mark.parametrize("user", ["worker behind a pooler", "client", "sync client"])
async def test_a_set_goes_once_it_is_over_one_release_old_and_unused(url, sql, fixes, migrate_with, user):
    await migrate_with(fixes[0], url)
    await migrate_with(fixes[0], url)
    assert await sql.fetchval(RELEASES) == [VERSION, fixes[0].version]

    yard, sync_yard = Client(url), SyncClient(url)
    if user == "client":
        await yard.enqueue(work.bind("a"))
    elif user == "sync client":
        sync_yard.enqueue(work.bind("a"))
    else:  # It has a row, and no session of its own.
        await sql.execute(
            """SELECT jobyard.register_worker('{"id": 1, "name": "w", "host": "h", "pid": 1, "version": "9.0",
                   "state": "running", "concurrency": 1, "queues": {}, "types": [], "lost_after": "1 hour"}')"""
        )
    await migrate_with(fixes[1], url)
    assert await sql.fetchval(RELEASES) == [VERSION, *(fix.version for fix in fixes)]

    await yard.close()
    sync_yard.close()
    await sql.execute("UPDATE jobyard.worker SET state = 'stopped'")
    connected = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name <> ''"
    await eventually(lambda: sql.fetchval(f"SELECT ({connected}) = 0"))
    await migrate_with(fixes[1], url)
    assert (await sql.fetchval(RELEASES), await sql.fetchval(OF_THIS_SET)) == ([fix.version for fix in fixes], 0)

    # Rolling back so far takes a migrate, which puts the set back and nothing else.
    with pytest.raises(SchemaMismatch, match="Run: jobyard migrate"):
        await yard.enqueue(work.bind("b"))
    await migrate(url)
    await yard.enqueue(work.bind("b"))
    await yard.close()
    assert (await complaint(sql)).startswith("fix 2: ")


@pytest.mark.parametrize("to_public", [False, True])
async def test_a_new_option_keeps_exactly_the_grants_and_the_owner(bare_url, next_release, migrate_with, to_public):
    admin = await asyncpg.connect(bare_url)
    name = await admin.fetchval("SELECT current_database()")
    await admin.execute(
        f"""CREATE ROLE owner_{name} LOGIN; CREATE ROLE "App {name}"; CREATE ROLE stranger_{name};
            CREATE SCHEMA jobyard AUTHORIZATION owner_{name}"""
    )
    await migrate(bare_url.replace("//postgres@", f"//owner_{name}@"))
    await admin.execute(
        f"""GRANT EXECUTE ON FUNCTION jobyard.enqueue TO "App {name}" WITH GRANT OPTION;
            GRANT EXECUTE ON FUNCTION jobyard.send TO "App {name}";
            GRANT SELECT ON jobyard.jobs TO "App {name}";
            ALTER DEFAULT PRIVILEGES FOR ROLE owner_{name} GRANT EXECUTE ON FUNCTIONS TO stranger_{name}"""
    )
    if to_public:
        await admin.execute("GRANT EXECUTE ON FUNCTION jobyard.enqueue TO PUBLIC")
    before = await admin.fetchval(GRANTS)

    await migrate_with(next_release, bare_url)  # as a superuser
    assert await admin.fetchval(GRANTS) == before
    owners = "SELECT DISTINCT proowner::regrole::text FROM pg_proc WHERE pronamespace = 'jobyard'::regnamespace"
    assert await admin.fetch(owners) == [(f"owner_{name}",)]
    await admin.close()


async def test_an_apps_function_that_is_tied_to_a_former_enqueue_keeps_working(
    url, sql, next_release, migrate_with, tmp_path
):
    await sql.execute("CREATE FUNCTION public.send() RETURNS uuid RETURN jobyard.enqueue('work')")
    after_next = built(
        tmp_path, *EVERY_KIND_OF_CHANGE, (f"{STORE}/functions/time/clock.sql", "-- The time", "-- Time"), ahead=2
    )
    for release in (next_release, after_next):
        await migrate_with(release, url)
    assert await sql.fetchval("SELECT send()")

    await sql.execute("DROP FUNCTION send")
    await migrate_with(after_next, url)
    assert await sql.fetchval(OF_THIS_SET) == 0


async def test_an_older_set_keeps_a_newer_column_whichever_way_a_job_moves(
    url, sql, yard, next_release, migrate_with, start_worker
):
    await migrate_with(next_release, url)
    job_id = await sql.fetchval("""SELECT jobyard.enqueue('work', '{"name": "a"}', colour => 'red')""")
    await yard.cancel(job_id)
    await yard.retry(job_id)
    await start_worker(work_quietly)
    await reaches(yard, job_id, "completed")
    assert await sql.fetch("SELECT colour FROM jobyard.finished_job") == [("red",)]


work_quietly = job("work")(lambda ctx, name: None)


async def test_a_release_that_is_too_old_for_the_tables_is_refused_and_loses_its_set(
    url, sql, start_worker, migrate_with, tmp_path
):
    strict = f"{STORE}/schema/release.py", 'OLDEST_RELEASE = "', 'OLDEST_RELEASE = VERSION  # "'
    breaking = built(tmp_path, *EVERY_KIND_OF_CHANGE, strict)
    worker = await start_worker(work_quietly)
    with pytest.raises(AssertionError, match=await sql.fetchval("SELECT name FROM jobyard.worker")):
        await migrate_with(breaking, url)
    worker.stop()
    await worker.task

    await migrate_with(breaking, url)
    assert await sql.fetchval(OF_THIS_SET) == 0
    for attempt in (migrate(url), Client(url).__aenter__()):
        with pytest.raises(SchemaMismatch, match=f"Upgrade jobyard to {breaking.version} or later"):
            await attempt
    assert await sql.fetchval("SELECT version_num FROM jobyard.schema_version") == NEXT_SCHEMA


async def test_the_listed_columns_are_those_that_the_job_tables_share(sql):
    columns = await dumping.columns(sql)
    assert {*columns["live_job"]} & {*columns["finished_job"]} == {*CARRIED, *SET_BY_THE_MOVE}


def test_releases_share_a_lock_that_is_named_after_a_function():
    written = "SELECT jobyard.prune_history(), hashtext('jobyard.prune_history') FROM jobyard.history"
    assert resolve_names(written, "x") == (
        f"""SELECT "x".prune_history_{CHECKSUM}(), hashtext('"x".prune_history') FROM "x".history"""
    )
