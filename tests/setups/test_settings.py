"""Timeouts, string syntax and output formats that a database may have."""

import asyncio
import re
from datetime import UTC, datetime, timedelta

import pytest

from jobyard import SyncClient, cron, job
from jobyard.store.connect.database import AsyncPool, Database
from tests.setups.conftest import SETUPS
from tests.support import eventually, seconds, servers
from tests.support.processes import ROOT
from tests.support.proxy import Proxy

noop = job("noop")(lambda ctx, n=0: None)


@pytest.mark.parametrize("setup", ["strict"])
async def test_the_servers_timeouts_end_nothing_of_jobyards_own(url, yard, sql, connect, start_worker):
    call, watcher = noop.bind().options(unique=True, queue="unserved"), await connect()
    listener = "SELECT array_agg(pid) FROM pg_stat_activity WHERE application_name = 'jobyard claimer'"
    await start_worker(noop)
    listening = await eventually(lambda: watcher.fetchval(listener))
    waited = "SELECT count(*) = 2 FROM pg_locks WHERE waitstart < clock_timestamp() - interval '1.2 s'"
    with SyncClient(url) as client:
        async with sql.transaction():
            await yard.enqueue(call, conn=sql)
            waiting = asyncio.gather(yard.enqueue(call), asyncio.to_thread(client.enqueue, call))
            await eventually(lambda: waiting.done() or watcher.fetchval(waited))
            await sql.execute("ROLLBACK; BEGIN")
        assert sorted(sent.outcome for sent in await waiting) == ["duplicate", "inserted"]
    assert await watcher.fetchval(listener) == listening


async def test_no_setting_is_left_in_a_poolers_session(url, sql, tmp_path):
    name = await sql.fetchval("SELECT current_database()")
    await sql.execute(f"ALTER DATABASE {name} RESET ALL; ALTER DATABASE {name} SET statement_timeout = '20s'")
    async with Proxy(url) as proxy:
        with servers.pgbouncer(proxy, name, tmp_path, pool_size=1) as pooled:
            pool = AsyncPool(Database.at(pooled), "test", 1)
            assert await pool.value("SHOW statement_timeout") == "20s"
            pool.close()


@pytest.mark.parametrize("setup", SETUPS)
async def test_times_are_stored_and_read_exactly(yard, sql):
    delay, at = seconds(3723.25), datetime(2040, 3, 4, 5, 6, 7, 891, UTC)
    delayed, timed = await yard.enqueue_many(
        [noop.bind(1).options(delay=delay, unique=True), noop.bind(2).options(run_at=at, unique=True)], conn=sql
    )
    from_sql = await sql.fetchval("SELECT jobyard.enqueue('noop', delay => $1, timeout => $1)", delay)
    delayed, timed, from_sql = [await yard.get(each) for each in (delayed.id, timed.id, from_sql)]
    assert (delayed.run_at - delayed.created_at, timed.run_at) == (delay, at)
    assert delay <= from_sql.run_at - from_sql.created_at < delay + timedelta(minutes=1)
    assert await sql.fetchval("SELECT max(options ->> 'timeout') FROM jobyard.live_job") == "3723.25"

    await yard.schedules.save(cron("daily", "0 3 * * *", noop.bind().options(delay=delay), start_at=at))
    run = await yard.get((await yard.schedules.run("daily")).id)
    assert run.run_at - run.created_at == delay


def test_no_sql_string_depends_on_standard_conforming_strings():
    def ambiguous(text):
        parts = re.findall(r"--.*|\bE'(?:[^'\\]|\\.|'')*'|'(?:[^']|'')*'", text)
        return [part for part in parts if part.startswith("'") and "\\" in part]

    assert ambiguous(r"E'\d\'' || 'it''s \d' -- '\d'") == [r"'it''s \d'"]
    assert [found for path in (ROOT / "service").rglob("*.sql") for found in ambiguous(path.read_text())] == []
