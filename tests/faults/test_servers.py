"""A database that crashes, fails over, or sits behind a pooler."""

import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import asyncpg
import pytest

from jobyard import Client, DatabaseUnavailable, Limit, Retry, SyncClient, chain, every, job, migrate
from jobyard.store.connect.array_types import ARRAY_TYPES
from jobyard.store.connect.dialler import _Uninstrumented
from tests.logs.jobs import log, logged
from tests.support import eventually, reaches, seconds
from tests.support.proxy import Proxy
from tests.support.servers import make_synchronous, pgbouncer, promote, replica_of
from tests.waiting.helpers import waits_for


@pytest.fixture
def counting():
    @job("count")
    async def count(ctx, n: int):
        count.runs[n] += 1
        await asyncio.sleep(0.002)

    count.runs = Counter()
    return count


async def all_completed(url, count):
    async def done():
        async with Client(url) as yard:
            return await yard._pool.value("SELECT count(*) FROM jobyard.jobs WHERE state = 'completed'") == count

    await eventually(done, 60)


async def test_a_crash_and_restart_loses_and_repeats_nothing(own_cluster, start_worker, counting):
    async with Client(own_cluster.url) as yard:
        await yard.enqueue_many(map(counting.bind, range(3000)))
        worker = await start_worker(counting, url=own_cluster.url)
        await eventually(lambda: len(counting.runs) > 100)
        await asyncio.to_thread(own_cluster.stop, immediate=True)
        await eventually(worker.why_not_ready)
        with pytest.raises(DatabaseUnavailable):
            await yard.enqueue(counting.bind(-1))
        await asyncio.to_thread(own_cluster.start)
        await yard.enqueue(counting.bind(3000))
    await all_completed(own_cluster.url, 3001)
    assert counting.runs == Counter(range(3001))
    await eventually(lambda: worker.engine.listener.listening)


async def test_a_failover_through_a_read_only_server_loses_and_repeats_nothing(
    own_cluster, tmp_path, start_worker, counting
):
    with replica_of(own_cluster, tmp_path / "replica") as replica:
        make_synchronous(own_cluster)
        async with Proxy(own_cluster.url) as address, Client(address.url) as yard:
            await yard.enqueue_many(counting.bind(n).options(group=str(n % 20)) for n in range(2000))
            worker = await start_worker(counting, url=address.url)
            await eventually(lambda: len(counting.runs) > 100)
            address.point_at(replica.url)
            await asyncio.to_thread(own_cluster.stop, immediate=True)
            await eventually(lambda: "read-only" in (worker.engine.heartbeat.problem or ""))
            await asyncio.to_thread(promote, replica)
            await all_completed(replica.url, 2000)
            worker.stop()
            await worker.task
    assert counting.runs == Counter(range(2000))


@pytest.fixture
def no_introspection(monkeypatch):
    """To ask about a type, asyncpg changes a setting of the session, which a pooler gives to its next client."""
    asked, introspect = [], asyncpg.Connection._introspect_types

    def noting(self, oids, timeout):
        asked.extend(oids if isinstance(self, _Uninstrumented) else ())
        return introspect(self, oids, timeout)

    monkeypatch.setattr(asyncpg.Connection, "_introspect_types", noting)
    yield
    assert asked == []


async def test_the_array_types_that_asyncpg_is_told_of_are_the_server_s(sql):
    for told in ARRAY_TYPES:
        own = await sql.fetchrow("SELECT typname, typelem, typdelim FROM pg_type WHERE oid = $1", told["oid"])
        assert tuple(own) == (told["name"], told["elemtype"], told["elemdelim"])


@pytest.mark.usefixtures("no_introspection")
async def test_the_whole_lifecycle_works_through_a_transaction_pooler(sql, proxy, tmp_path, start_worker, counting):
    @job("varied", retry=Retry(max_attempts=2, backoff=[timedelta(0)]))
    async def varied(ctx, how: str):
        await ctx.save(how)
        log.info(how)
        if how == "hang":
            await asyncio.Event().wait()
        if how == "fail":
            raise ValueError
        ctx.follow_up(counting.bind(-1))

    with pgbouncer(proxy, await sql.fetchval("SELECT current_database()"), tmp_path, pool_size=3) as url:
        await migrate(url, schema="pooled")
        tick = every("tick", seconds(1), counting.bind(-2))
        workers = [
            await start_worker(counting, varied, url=url, schema="pooled", schedules=[tick], lost_after=seconds(6))
            for _ in range(3)
        ]
        async with Client(url, schema="pooled") as yard:
            calls = (counting.bind(n).options(group=str(n % 7), unique=True, limit="k") for n in range(100))
            sent = await asyncio.gather(*map(yard.enqueue, calls))
            hangs, fails, flow = await yard.enqueue_many(
                [varied.bind("hang"), varied.bind("fail"), chain(varied.bind("a"))]
            )
            await reaches(yard, hangs, "active")
            await logged(yard, hangs, ["hang"])
            await yard.cancel(hangs.id)
            await reaches(yard, hangs, "cancelled")
            await reaches(yard, fails, "discarded")
            for each in (*sent, flow):
                await yard.result(each.id, timeout=seconds(30))
        await eventually(lambda: counting.runs[-1] and counting.runs[-2])
        for worker in workers:
            assert ({loop.problem for loop in worker.engine.loops}, worker.engine.listener.listening) == ({None}, False)
            worker.stop()
            await worker.task
        left_behind = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"
        await eventually(lambda: sql.fetchval(f"SELECT ({left_behind}) = 0"))
    assert {counting.runs[n] for n in range(100)} == {1}


@pytest.mark.usefixtures("no_introspection")
async def test_waits_tenants_and_breakers_work_through_a_transaction_pooler(sql, proxy, tmp_path, start_worker):
    started = []

    @job("deliver", retry=Retry(backoff=[timedelta(0)]))
    async def deliver(ctx, fails: int = 0):
        started.append(ctx.tenant)
        assert ctx.attempt > fails
        return ctx.tenant

    @job("order")
    async def order(ctx):
        async with conn.transaction():
            await ctx.run_in(conn, "reserve", conn.execute, "INSERT INTO stock VALUES (1)")
        fails = await ctx.receive("approval")
        await ctx.sleep("cool-off", seconds(0.05))
        return await ctx.join("hook", deliver.bind(fails).options(limit=Limit("hook", break_after=2)))

    await sql.execute("CREATE TABLE stock (taken integer)")
    with pgbouncer(proxy, await sql.fetchval("SELECT current_database()"), tmp_path, pool_size=3) as url:
        conn = await asyncpg.connect(url, statement_cache_size=0)
        async with Client(url) as pooled:
            await pooled.pause_tenant("paused")
            await pooled.limit_tenant("small", concurrency=1)
            held, *_ = await pooled.enqueue_many(
                deliver.bind().options(tenant=tenant) for tenant in ("paused", *["flooder"] * 20, "small")
            )
            worker = await start_worker(deliver, order, url=url, concurrency=1)
            await eventually(lambda: len(started) == 21)
            assert ("small" in started[:3], "paused" in started) == (True, False)
            await pooled.resume_tenant("paused")

            sent = await pooled.enqueue(order.bind().options(tenant="shop"))
            await waits_for(sql, sent, "message")
            for fails, end in ((0, "ROLLBACK"), (2, "COMMIT")):
                await conn.execute("BEGIN")
                await pooled.send(sent.id, "approval", fails, conn=conn)
                await conn.execute(end)
            assert [await pooled.result(each.id, timeout=seconds(30)) for each in (held, sent)] == ["paused", "shop"]
            await eventually(lambda: sql.fetchval("SELECT count(*) = 0 FROM jobyard.breaker"))
        worker.stop()
        await worker.task
        await conn.close()
    breaks = await sql.fetchval("SELECT count(*) FROM jobyard.audit WHERE action = 'key.break'")
    assert (started.count("shop"), breaks, await sql.fetchval("SELECT count(*) FROM stock")) == (3, 1, 1)


async def test_the_sync_client_works_through_a_transaction_pooler(sql, proxy, tmp_path, counting):
    def work(url):
        with SyncClient(url) as yard, ThreadPoolExecutor(3) as threads:
            return list(threads.map(lambda n: yard.get(yard.enqueue(counting.bind(n)).id).state, range(40)))

    with pgbouncer(proxy, await sql.fetchval("SELECT current_database()"), tmp_path, pool_size=3) as url:
        assert await asyncio.to_thread(work, url) == ["available"] * 40
