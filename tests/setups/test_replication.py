"""Logical replication of jobyard's tables, as a blue/green upgrade uses it."""

import asyncio

import pytest

from jobyard import Limit, Retry, Worker, job
from tests.support import eventually, seconds, servers
from tests.support.databases import url_of
from tests.support.sql import open_sql

TABLES = "SELECT oid::regclass::text FROM pg_class WHERE relnamespace = 'jobyard'::regnamespace AND relkind = 'r'"


async def test_every_table_has_an_identity_that_a_subscriber_can_match(sql):
    lacking = """
        SELECT relname FROM pg_class c
        WHERE relnamespace = 'jobyard'::regnamespace AND relkind IN ('r', 'p') AND NOT CASE relreplident
            WHEN 'f' THEN NOT EXISTS (
                SELECT FROM pg_attribute WHERE attrelid = c.oid AND atttypid IN ('json'::regtype, 'json[]'::regtype))
            ELSE EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND (indisprimary OR indisreplident)) END"""
    await sql.execute("CREATE TABLE jobyard.keyless (value json); ALTER TABLE jobyard.keyless REPLICA IDENTITY FULL")
    assert [name for (name,) in await sql.fetch(lacking)] == ["keyless"]


@pytest.mark.parametrize("via_root", ["false", "true"])
async def test_a_subscriber_ends_up_with_the_same_rows(
    url, publisher, template, setup, yard, sql, advance_clock, via_root
):
    @job("work", retry=Retry(max_attempts=1))
    async def work(ctx, n: int):
        ctx.progress(0.5)
        await ctx.save(n)
        return 1 / n

    await sql.execute(f"ALTER PUBLICATION everything SET (publish_via_partition_root = {via_root})")
    await sql.execute("SELECT pg_create_logical_replication_slot('green', 'pgoutput')")
    servers.run(publisher.url, f"CREATE DATABASE green TEMPLATE {template(setup)}")
    green = await open_sql(url_of(publisher, "green"))
    await green.execute(
        f"CREATE SUBSCRIPTION green CONNECTION '{url}' PUBLICATION everything WITH (create_slot = off, copy_data = off)"
    )
    try:
        limit = Limit("key", concurrency=2, rate=100, per=seconds(1))
        sent = await yard.enqueue_many(work.bind(n).options(limit=limit, unique=True) for n in range(6))
        await yard.cancel(sent[1].id)
        await yard.retry(sent[1].id)
        await Worker(url, jobs=[work]).run(once=True)
        await advance_clock(days=100)
        await sql.execute("SELECT jobyard.roll_up_stats(), jobyard.prune_reports(), jobyard.prune_audit()")

        async def same(table):
            rows = f"SELECT to_jsonb(t)::text FROM {table} t ORDER BY 1"
            ours, theirs = await asyncio.gather(sql.fetch(rows), green.fetch(rows))
            return ours == theirs

        for connection in (sql, green):
            await connection.execute("SET TimeZone = UTC; SET IntervalStyle = postgres; SET extra_float_digits = 1")
        # Changes are applied in order, so once the last has arrived, all have.
        await yard.pause("last")
        await eventually(lambda: green.fetchval("SELECT count(*) FROM jobyard.queue WHERE name = 'last'"))
        assert [table for (table,) in await sql.fetch(TABLES) if not await same(table)] == []
        assert await green.fetchval("SELECT count(saved) FROM jobyard.any_job") == 6
    finally:
        await green.execute("DROP SUBSCRIPTION green")
        await green.close()
        servers.run(publisher.url, "DROP DATABASE green WITH (FORCE)")
