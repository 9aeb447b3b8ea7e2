"""Enqueueing: alone, in bulk and in the caller's transaction."""

import asyncio
import json
import subprocess
import sys
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import asyncpg
import pytest
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

from jobyard import (
    Client,
    DatabaseUnavailable,
    DuplicateJob,
    InvalidInput,
    JobFailed,
    JobyardError,
    NotFound,
    ResultTimeout,
    Retry,
    SchemaMismatch,
    Unique,
    WrongState,
    chain,
    job,
)
from tests.support import free_port, reaches

pytestmark = pytest.mark.both_loops


@job("echo")
async def echo(ctx, value=None):
    return value


@pytest.fixture(params=["asyncpg", "psycopg"])
async def engine(request, url):
    engine = create_async_engine(url.replace("postgresql://", f"postgresql+{request.param}://"))
    yield engine
    await engine.dispose()


async def only_these_run(yard, sql, start_worker, committed):
    await start_worker(echo)
    await reaches(yard, await yard.enqueue(echo.bind("last")), "completed")
    for sent in committed:
        await reaches(yard, sent, "completed")
    assert await sql.fetchval("SELECT count(*) FROM jobyard.jobs") == len(committed) + 1


async def test_a_job_commits_or_rolls_back_with_an_asyncpg_transaction(url, yard, sql, start_worker):
    async def with_own_codecs(connection):
        await connection.set_type_codec("json", encoder=json.dumps, decoder=json.loads, schema="pg_catalog")

    async with asyncpg.create_pool(url, min_size=1, init=with_own_codecs) as pool, pool.acquire() as connection:
        await connection.execute("BEGIN")
        await yard.enqueue(echo.bind("rolled back"), conn=connection)
        await connection.execute("ROLLBACK")
        async with connection.transaction():
            kept = await yard.enqueue_many([echo.bind(1), echo.bind(2)], conn=connection)
            with pytest.raises(NotFound):
                await yard.get(kept[0].id)
    await only_these_run(yard, sql, start_worker, kept)


@pytest.mark.parametrize("kind", ["session", "connection"])
async def test_a_job_commits_or_rolls_back_with_sqlalchemy(yard, sql, engine, start_worker, kind):
    async with AsyncSession(engine) if kind == "session" else engine.connect() as conn:
        await conn.begin()
        await yard.enqueue(echo.bind("the transaction's first statement"), conn=conn)
        await conn.rollback()
        kept = await yard.enqueue(echo.bind(":name %s $1").options(unique=True), conn=conn)
        assert (await yard.enqueue(echo.bind(":name %s $1").options(unique=True), conn=conn)).id == kept.id
        await conn.commit()
    await only_these_run(yard, sql, start_worker, [kept])
    assert (await yard.get(kept.id)).result == ":name %s $1"


async def test_enqueue_many_keeps_its_order_and_is_all_or_nothing(yard, sql):
    with pytest.raises(InvalidInput):
        await yard.enqueue_many(echo.bind(n if n < 999 else object()) for n in range(1000))
    assert await yard.enqueue_many([]) == []
    sent = await yard.enqueue_many(echo.bind(n) for n in range(1000))
    rows = await sql.fetch("SELECT id, args FROM jobyard.live_job ORDER BY seq")
    assert [(row["id"], row["args"]) for row in rows] == [(s.id, f'{{"value":{n}}}') for n, s in enumerate(sent)]


def nested(levels):
    return [nested(levels - 1)] if levels else 0


NOW = datetime.now(UTC)
BAD_INPUT = {
    "NUL character": lambda: echo.bind({"key\x00": 1}),
    "surrogate": lambda: echo.bind(["\ud800"]),
    "contains nan": lambda: echo.bind({"x": float("nan")}),
    "contains -inf": lambda: echo.bind(float("-inf")),
    "object is not a type": lambda: echo.bind(object()),
    "1 MiB": lambda: echo.bind("é" * 600_000),
    "over the limit": lambda: echo.bind([[0] * 1000] * 2000),
    "64 levels": lambda: echo.bind(nested(65)),
    "too many digits": lambda: echo.bind(10**5000),
    "unexpected keyword argument 'valeu'": lambda: echo.bind(valeu=1),
    "Did you mean 'priority'": lambda: echo.bind().options(prority=1),
    "from -100 to 100": lambda: echo.bind().options(priority=101),
    "not True": lambda: echo.bind().options(priority=True),
    "cannot name a queue": lambda: echo.bind().options(queue="Mail Queue"),
    "must be a timedelta": lambda: echo.bind().options(delay=30),
    "zero or more": lambda: echo.bind().options(delay=timedelta(seconds=-1)),
    "100 years": lambda: echo.bind().options(delay=timedelta.max),
    "more than zero": lambda: echo.bind().options(timeout=timedelta(0)),
    "naive": lambda: echo.bind().options(run_at=NOW.replace(tzinfo=None)),
    "years 1900": lambda: echo.bind().options(run_at=datetime.max.replace(tzinfo=UTC)),
    "only one": lambda: echo.bind().options(run_at=NOW, delay=timedelta(1)),
    "expire before": lambda: echo.bind().options(run_at=NOW, expires_at=NOW),
    "must be a Retry": lambda: echo.bind().options(retry=3),
    "max_attempts": lambda: echo.bind().options(retry=Retry(max_attempts=0)),
    "group contains a NUL": lambda: echo.bind().options(group="a\x00"),
    "1 KiB": lambda: echo.bind().options(group="é" * 513),
    "meta contains": lambda: echo.bind().options(meta={"a": "\x00"}),
    "bind": lambda: echo,
}


async def test_bad_input_is_refused_before_it_can_spoil_the_transaction(yard, sql):
    async with sql.transaction():
        for cause, make in BAD_INPUT.items():
            with pytest.raises(InvalidInput, match=cause):
                await yard.enqueue(make(), conn=sql)
        await yard.enqueue_many([echo.bind(nested(64)), echo.bind("x" * 1_048_000)], conn=sql)
    assert await sql.fetchval("SELECT count(*) FROM jobyard.jobs") == 2


async def test_an_endless_batch_is_refused(yard):
    call = echo.bind("x" * 1_000_000)
    with pytest.raises(InvalidInput, match="256 MiB"):
        await yard.enqueue_many(iter(lambda: call, None))


async def test_what_is_not_a_connection_or_an_id_is_named(yard, engine):
    with pytest.raises(InvalidInput, match="not AsyncEngine"):
        await yard.enqueue(echo.bind(), conn=engine)
    with pytest.raises(InvalidInput, match="not a job id"):
        await yard.get("7")


async def test_a_missing_schema_says_to_migrate_on_every_path(bare_url):
    with pytest.raises(SchemaMismatch, match=r"Run: jobyard migrate$"):
        await Client(bare_url).__aenter__()
    yard = Client(bare_url, schema="jobs")
    engine = create_async_engine(bare_url.replace("postgresql://", "postgresql+asyncpg://"))
    async with engine.connect() as connection:
        await connection.execute(text("SELECT 1"))
        for conn in (None, connection):
            with pytest.raises(SchemaMismatch, match="jobyard migrate --schema jobs"):
                await yard.enqueue(echo.bind(), conn=conn)
    await engine.dispose()
    await yard.close()


async def test_an_unreachable_database_gives_one_line_and_no_password():
    with pytest.raises(DatabaseUnavailable) as failure:
        await Client(f"postgresql://app:MARKER@127.0.0.1:{free_port()}/jobs").enqueue(echo.bind())
    assert "app@127.0.0.1" in str(failure.value)
    assert "MARKER" not in repr(failure.value)
    assert ("\n" in str(failure.value), failure.value.__context__) == (False, None)


async def test_the_url_comes_from_the_environment_and_ours_wins(url, monkeypatch):
    yard = Client()
    with pytest.raises(InvalidInput, match="JOBYARD_DATABASE_URL"):
        await yard.enqueue(echo.bind())
    monkeypatch.setenv("DATABASE_URL", f"postgresql://127.0.0.1:{free_port()}/other")
    monkeypatch.setenv("JOBYARD_DATABASE_URL", url)
    async with yard:
        assert (await yard.get((await yard.enqueue(echo.bind())).id)).state == "available"


async def test_few_of_many_open_transactions_carry_a_notification(yard, sql, connect):
    heard = []
    await sql.add_listener('"jobyard".wake', lambda *notification: heard.append(notification[3].partition(" ")[0]))
    connections = [await connect() for _ in range(40)]
    starts = set()
    for connection in connections:
        await connection.execute("BEGIN")
    for connection in connections:
        starts.add(await connection.fetchval("SELECT (date_part('epoch', now()) * 20)::bigint"))
        await yard.enqueue(echo.bind("x" * 20_000), conn=connection)
    for connection in connections:
        await connection.execute("COMMIT")
    await sql.execute("SELECT")
    assert heard == ["default"] * len(starts)


def test_importing_jobyard_loads_no_web_code_and_configures_no_logging():
    probe = (
        "import sys, logging, jobyard;"
        "print(logging.root.handlers, [m for m in ('litestar', 'jinja2', 'sqlalchemy', 'click') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "[] []\n"


async def test_waiting_gives_the_result_or_says_why_there_is_none(yard, start_worker):
    sent, cancelled = await yard.enqueue_many([echo.bind({"a": 1}), echo.bind()])
    await yard.cancel(cancelled.id)
    with pytest.raises(ResultTimeout):
        await yard.result(sent.id, timeout=timedelta(milliseconds=20))
    waiting = asyncio.create_task(yard.result(sent.id, timeout=None))
    await start_worker(echo)
    assert await waiting == {"a": 1}
    with pytest.raises(JobFailed, match="was cancelled"):
        await yard.result(cancelled.id, timeout=None)
    with pytest.raises(NotFound):
        await yard.result(uuid4(), timeout=None)


async def test_a_waiting_job_can_be_moved_and_then_gives_up_its_groups_turn(yard, sql, start_worker):
    expiring = echo.bind().options(group="g", expires_at=NOW + timedelta(days=2))
    first, second = await yard.enqueue_many([expiring, expiring])
    await sql.execute("SELECT jobyard.advance_jobs()")
    with pytest.raises(WrongState, match="would expire"):
        await yard.reschedule(first.id, delay=timedelta(days=3))
    await yard.reschedule(first.id, run_at=NOW + timedelta(days=1))
    await start_worker(echo)
    await reaches(yard, second, "completed")
    assert (await yard.get(first.id)).run_at == NOW + timedelta(days=1)
    await yard.reschedule(first.id, delay=timedelta(0))
    await reaches(yard, first, "completed")
    with pytest.raises(WrongState, match="is completed"):
        await yard.reschedule(first.id, delay=timedelta(0))


async def test_enqueue_middleware_runs_in_order_and_may_change_or_refuse_calls(url, sql):
    log = []

    def layer(name):
        @contextmanager
        def middleware(calls):
            log.append(name)
            calls[:] = [call.options(meta={"by": name}) for call in calls]
            with suppress(DuplicateJob):
                yield
            log.append(f"/{name}")

        return middleware

    async with Client(url, middleware=[layer("outer"), layer("inner")]) as yard:
        strict = echo.bind().options(unique=Unique(on_conflict="reject"))
        await yard.enqueue_many([strict, chain(echo.bind())])
        assert log == ["outer", "inner", "/inner", "/outer"]
        with pytest.raises(JobyardError, match="swallowed"):
            await yard.enqueue(strict)
    assert await sql.fetchval("SELECT array_agg(meta ->> 'by') FROM jobyard.jobs") == ["inner"] * 2
