"""How many connections a worker holds."""

import asyncio
import logging

from jobyard import job
from jobyard.store.connect import sharing
from jobyard.store.connect.database import Database
from jobyard.worker import handler_pool
from jobyard.worker.logs import writer
from tests.support import eventually, reaches

ROLES = """SELECT array_agg(substr(application_name, 9) ORDER BY application_name) FROM pg_stat_activity
           WHERE datname = current_database() AND application_name ~ '^jobyard (?!client)'"""
STEADY = ["claimer", "completer", "heartbeat", "upkeep"]


@job("talk")
async def talk(ctx):
    logging.getLogger("shop").warning("A line.")
    await ctx.save({"done": 1})


async def test_a_worker_holds_four_connections_and_closes_those_that_its_jobs_no_longer_need(
    yard, sql, start_worker, monkeypatch
):
    for module in (handler_pool, writer):
        monkeypatch.setattr(module, "_LINGER", 0.1)

    async def steady():
        return await sql.fetchval(ROLES) == STEADY

    worker = await start_worker(talk)
    for count in (1, 2):
        await reaches(yard, await yard.enqueue(talk.bind()), "completed")
        await eventually(lambda count=count: sql.fetchval("SELECT count(*) = $1 FROM jobyard.job_log", count))
        await eventually(steady)
    assert worker.engine.listener.listening


async def test_upkeep_shares_one_connection_unless_a_statement_holds_it_up(url, sql, monkeypatch):
    pool, pid = sharing.SparingPool(Database.at(url), "upkeep", 3), "SELECT pg_backend_pid()"
    monkeypatch.setattr(sharing, "_HELD_UP_AFTER", 600)
    [main] = set(await asyncio.gather(*(pool.value(pid) for _ in range(10))))
    monkeypatch.setattr(sharing, "_HELD_UP_AFTER", 0.05)
    async with sql.transaction():
        await sql.execute("SELECT pg_advisory_xact_lock(1)")
        slow = asyncio.create_task(pool.value(f"{pid} FROM pg_advisory_xact_lock(1)"))
        await asyncio.sleep(0)
        assert await pool.value(pid) != main
    assert await slow == await pool.value(pid) == main
    pool.close()
