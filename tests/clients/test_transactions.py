"""Enqueueing and completing inside the caller's transaction, on each kind of connection. Django's are with its app."""

from contextlib import contextmanager

import psycopg
import pytest
from psycopg.rows import dict_row
from sqlalchemy import create_engine, text
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session, scoped_session, sessionmaker

from jobyard import InvalidInput, Retry, SchemaMismatch, SyncClient, job
from jobyard.store.connect import user_transaction
from tests.support import reaches, seconds

pytestmark = pytest.mark.both_loops

echo = job("echo")(lambda ctx, value=None: value)
each_sync_kind = pytest.mark.parametrize("kind", ["psycopg", "connection", "session", "scoped session"])


@contextmanager
def opened(kind, url, *, autocommit=False):
    """A connection, and a function that runs a statement on it."""
    if kind == "psycopg":
        own_ways = {"row_factory": dict_row, "cursor_factory": psycopg.RawCursor}
        with psycopg.connect(url, autocommit=autocommit, **own_ways) as conn:
            yield conn, conn.execute
        return
    engine = create_engine(url, **({"isolation_level": "AUTOCOMMIT"} if autocommit else {}))
    makers = {"connection": engine.connect, "session": lambda: Session(engine)}
    conn = makers.get(kind, lambda: scoped_session(sessionmaker(engine)))()
    try:
        yield conn, lambda statement: conn.execute(text(statement))
    finally:
        conn.close()
        engine.dispose()


async def values(sql):
    return [row[0] for row in await sql.fetch("SELECT args ->> 'value' FROM jobyard.jobs WHERE type = 'echo'")]


@each_sync_kind
async def test_a_job_commits_or_rolls_back_with_a_sync_connection(url, sql, kind):
    client = SyncClient()  # It has no URL, and needs none.
    with opened(kind, url) as (conn, _):
        client.enqueue(echo.bind("rolled back"), conn=conn)
        conn.rollback()
        call = echo.bind(":name %s $1 å").options(unique=True)
        assert client.enqueue(call, conn=conn).id == client.enqueue(call, conn=conn).id
        assert await values(sql) == []
        conn.commit()
        with pytest.raises(SchemaMismatch, match="--schema other"):
            SyncClient(schema="other").enqueue(call, conn=conn)
    assert await values(sql) == [":name %s $1 å"]


async def test_a_job_commits_or_rolls_back_with_psycopgs_async_connection(url, yard, sql):
    async with await psycopg.AsyncConnection.connect(url, row_factory=dict_row) as conn:
        await yard.enqueue(echo.bind("rolled back"), conn=conn)
        await conn.rollback()
        assert not await user_transaction.in_transaction(conn)
        first, again = await yard.enqueue_many([echo.bind("kept").options(unique=True)] * 2, conn=conn)
        assert (await user_transaction.in_transaction(conn), again.id, await values(sql)) == (True, first.id, [])
    assert await values(sql) == ["kept"]


async def test_each_client_sends_the_others_connections_to_it(url, yard, sql):
    with pytest.raises(InvalidInput, match=r"an async Connection\. Use it with Client"):
        SyncClient().enqueue(echo.bind(), conn=sql)
    with psycopg.connect(url) as conn, pytest.raises(InvalidInput, match="with SyncClient"):
        await yard.enqueue(echo.bind(), conn=conn)


@each_sync_kind
@pytest.mark.parametrize("autocommit", [False, True])
async def test_autocommit_is_not_taken_for_a_transaction(url, kind, autocommit):
    with opened(kind, url, autocommit=autocommit) as (conn, run):
        assert not await user_transaction.in_transaction(conn)
        run("SELECT 1")
        assert await user_transaction.in_transaction(conn) is not autocommit
        run("BEGIN")
        assert await user_transaction.in_transaction(conn)


@pytest.mark.parametrize("driver", ["asyncpg", "psycopg"])
@pytest.mark.parametrize("level", ["READ COMMITTED", "AUTOCOMMIT"])
async def test_nor_is_autocommit_in_async_sqlalchemy(url, driver, level):
    engine = create_async_engine(url.replace("postgresql:", f"postgresql+{driver}:"))
    leveled = engine.execution_options(isolation_level=level)
    async with AsyncSession(leveled) as session, leveled.connect() as connection:
        for conn in (session, connection):
            assert not await user_transaction.in_transaction(conn)
            await conn.begin()
            assert await user_transaction.in_transaction(conn) is (level != "AUTOCOMMIT")
    await engine.dispose()


@each_sync_kind
async def test_a_sync_handlers_writes_and_completion_commit_together(url, yard, sql, start_worker, kind):
    await sql.execute("CREATE TABLE payment (attempt integer)")

    @job("pay", retry=Retry(backoff=[seconds(0)]))
    def pay(ctx):
        with opened(kind, url, autocommit=ctx.attempt == 1) as (conn, run):
            run("SELECT 1" if ctx.attempt == 1 else f"INSERT INTO payment VALUES ({ctx.attempt})")
            ctx.follow_up(echo.bind("receipt"))
            ctx.wait(ctx.complete_in(conn, "paid"))
            if ctx.attempt == 2:
                raise ValueError("before the commit")
            conn.commit()

    await start_worker(pay)
    done = await reaches(yard, await yard.enqueue(pay.bind()), "completed")
    assert (done.result, [error.type for error in done.errors]) == ("paid", ["InvalidInput", "ValueError"])
    assert (await sql.fetchval("SELECT array_agg(attempt) FROM payment"), await values(sql)) == ([3], ["receipt"])
