"""A message reaches exactly the job that was named, with the sender's transaction."""

import json
from dataclasses import dataclass
from uuid import uuid4

import asyncpg
import psycopg
import pytest
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

from jobyard import InvalidInput, NotFound, Secret, Sent, SyncClient, Unique, WrongState, job
from tests.clients.test_transactions import opened


@job("order", unique=True)
async def order(ctx, number: int, express: bool = False): ...


@dataclass
class Card:
    digits: Secret[str]


async def inbox(sql):
    rows = await sql.fetch("SELECT job_id, name, data FROM jobyard.message ORDER BY id")
    return [(job_id, name, json.loads(data)) for job_id, name, data in rows]


async def test_a_message_commits_or_rolls_back_with_each_kind_of_connection(url, yard, sql, connect):
    to, text = (await yard.enqueue(order.bind(1))).id, ":name %s $1 å"
    for kind in ("psycopg", "connection", "session"):
        with opened(kind, url) as (conn, _):
            SyncClient().send(to, "rolled back", conn=conn)
            conn.rollback()
            SyncClient().send(order.bind(1), kind, text, conn=conn)
            conn.commit()
    engine, plain = create_async_engine(url.replace("postgresql:", "postgresql+psycopg:")), await connect()
    async with AsyncSession(engine) as session, await psycopg.AsyncConnection.connect(url) as driver:
        for conn in (session, driver):
            await yard.send(to, "rolled back", conn=conn)
            await conn.rollback()
    await engine.dispose()
    async with plain.transaction():
        new = await yard.enqueue(order.bind(2), conn=plain)
        await yard.send(new.id, "early", conn=plain)
        assert len(await inbox(sql)) == 3
    kept = [(to, kind, text) for kind in ("psycopg", "connection", "session")]
    assert await inbox(sql) == [*kept, (new.id, "early", None)]


async def test_a_refusal_names_its_cause_and_leaves_the_transaction_usable(yard, sql):
    live, ended = (each.id for each in await yard.enqueue_many([order.bind(1), order.bind(2)]))
    await yard.cancel(ended)
    async with sql.transaction():
        for error, words, arguments in (
            (WrongState, "has finished", (ended, "go")),
            (WrongState, "No unfinished job", (order.bind(2), "go")),
            (WrongState, "No unfinished job", (order.bind(1, express=True), "go")),
            (NotFound, "no job", (uuid4(), "go")),
            (InvalidInput, "not a job id", ("order:1", "go")),
            (InvalidInput, "no unique key", (order.bind(1).options(unique=False), "go")),
            (InvalidInput, "name must be", (live, "")),
            (InvalidInput, "NUL", (live, "go", "\0")),
            (InvalidInput, "1 MiB", (live, "go", "x" * 2**20)),
            (InvalidInput, "cannot be stored", (live, "go", object())),
        ):
            with pytest.raises(error, match=words):
                await yard.send(*arguments, conn=sql)
        await yard.send(f" {live} ", "go", Card("4111"), conn=sql)
    assert await inbox(sql) == [(live, "go", {"digits": "4111"})]
    assert await sql.fetchval("SELECT secrets FROM jobyard.message") == '[["digits"]]'


async def test_a_key_leads_to_one_job_or_none_and_a_repeat_is_known_after_the_end(yard, sql):
    first = (await yard.enqueue(order.bind(1))).id
    sends = [await yard.send(order.bind(1, express=False), "go", n, idempotency_key="k") for n in (1, 2)]
    assert sends == [Sent(first), Sent(first, repeated=True)]
    await yard.cancel(first)
    assert await yard.send(order.bind(1), "go", idempotency_key="k") == Sent(first, repeated=True)

    second = (await yard.enqueue(order.bind(1))).id
    assert await yard.send(order.bind(1), "go", 3, idempotency_key="k") == Sent(second)
    await yard.retry(first)
    with pytest.raises(WrongState, match="at least one more"):
        await yard.send(order.bind(1), "go")
    assert await inbox(sql) == [(first, "go", 1), (second, "go", 3)]


async def test_sql_sends_by_id_or_key_for_a_role_that_was_granted_it(yard, sql):
    to = (await yard.enqueue(order.bind(1).options(unique=Unique(key="order:1")))).id
    ended = (await yard.enqueue(order.bind(2))).id
    await yard.cancel(ended)
    role = f"app_{uuid4().hex}"
    await sql.execute(f"CREATE ROLE {role}; GRANT USAGE ON SCHEMA jobyard TO {role}; SET ROLE {role}")
    with pytest.raises(asyncpg.InsufficientPrivilegeError):
        await sql.execute("SELECT jobyard.send($1, 'go')", to)
    await sql.execute(f"RESET ROLE; GRANT EXECUTE ON FUNCTION jobyard.send TO {role}; SET ROLE {role}")

    by_key = """SELECT jobyard.send(unique_key => 'order:1', name => 'go', data => '[1.50]', idempotency_key => 'k')"""
    assert [await sql.fetchval(by_key) for _ in range(2)] == [True, False]
    assert await sql.fetchval("SELECT jobyard.send($1, 'bare')", to)
    for error, arguments in (
        (asyncpg.ObjectNotInPrerequisiteStateError, f"'{ended}', 'go'"),
        (asyncpg.ObjectNotInPrerequisiteStateError, "unique_key => 'order:2', name => 'go'"),
        (asyncpg.NoDataFoundError, f"'{uuid4()}', 'go'"),
        (asyncpg.InvalidParameterValueError, "NULL, 'go'"),
        (asyncpg.InvalidParameterValueError, f"'{to}'"),
        (asyncpg.InvalidParameterValueError, f"'{to}', 'go', '{'[' * 65}{']' * 65}'"),
    ):
        with pytest.raises(error):
            await sql.execute(f"SELECT jobyard.send({arguments})")
    await sql.execute("RESET ROLE")
    assert await inbox(sql) == [(to, "go", [1.5]), (to, "bare", None)]
