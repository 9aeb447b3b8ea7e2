"""The scenario of many worker processes on one queue, directly and through PgBouncer."""

import asyncio
import random
import secrets
import tempfile
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from statistics import fmean, median
from time import perf_counter
from types import SimpleNamespace

import uvloop

from jobyard import Client
from jobyard.processes.local_postgres import PrivateCluster
from tests.bench.contenders import fleet_worker
from tests.bench.scenario import Scenario, times
from tests.bench.track import SETTINGS, Track
from tests.support import eventually, free_port
from tests.support.processes import Process
from tests.support.servers import pgbouncer, run
from tests.support.sql import open_sql

WORKERS, POOL_SIZE = 50, 20
IDLE_SECONDS, ENQUEUES, WINDOW = 4, 20, 0.15
COMPLETED = "SELECT coalesce(sum(completed), 0) FROM jobyard.stats"
CONNECTIONS = "SELECT application_name, count(*) FROM pg_stat_activity WHERE application_name ^@ 'fleet' GROUP BY 1"


@contextmanager
def roomy(track):
    """Yields a track with connections for all, and a port: PgBouncer's account may not open the socket."""
    settings = {"max_connections": str(12 * WORKERS + 50), "listen_addresses": "127.0.0.1", "port": str(free_port())}
    with tempfile.TemporaryDirectory() as folder, PrivateCluster(Path(folder), settings=SETTINGS | settings) as cluster:
        yield Track(cluster, track.scale)


def pooler(track):
    run(track.cluster.url, f"ALTER ROLE postgres PASSWORD '{(password := secrets.token_hex())}'")
    server = SimpleNamespace(port=run(track.cluster.url, "SHOW port"))
    return pgbouncer(server, "bench", track.cluster.directory, POOL_SIZE, password, round_robin=False)


async def idle_cpu(track):
    before, began = track.database_cpu(), perf_counter()
    await asyncio.sleep(IDLE_SECONDS)
    return 100 * (track.database_cpu() - before) / (perf_counter() - began)


async def statements_of_an_enqueue(track, yard, sql):
    """How many more statements there are just after an enqueue than just before it."""

    async def log_statements(which):
        await sql.execute(f"ALTER SYSTEM SET log_statement = '{which}'")
        await sql.execute("SELECT pg_reload_conf()")
        await asyncio.sleep(0.3)

    async def in_a_window(enqueues):
        log.read()
        if enqueues:
            await yard.enqueue(fleet_worker.noop.bind(0))
        await asyncio.sleep(WINDOW)
        text = log.read()
        return text.count(b"LOG:  execute ") + text.count(b"LOG:  statement: ")

    chance, extra = random.Random(1), []
    await log_statements("all")
    with track.cluster.log.open("rb") as log:
        for _ in range(ENQUEUES + 1):
            await asyncio.sleep(chance.uniform(0, WINDOW))  # so as not to fall in step with the workers' polls
            before = await in_a_window(enqueues=False)
            extra.append(await in_a_window(enqueues=True) - before)
    await log_statements("none")
    await eventually(partial(has_completed, sql, len(extra)))
    return fmean(extra[1:])  # The first opens connections.


async def has_completed(sql, count):
    return await sql.fetchval(COMPLETED) >= count


async def total_rate(track, url, yard, sql):
    """From just before the first completion to the last. Also each worker's connections, again and again."""
    await yard.pause("default")
    track.step("jobyard", "fill", url=url, count=(count := track.scaled(200_000)))
    await sql.execute("ANALYZE")
    await sql.execute("CHECKPOINT")
    before, samples, began = await sql.fetchval(COMPLETED), [], perf_counter()
    await yard.resume("default")
    while True:
        asked, done = perf_counter(), await sql.fetchval(COMPLETED) - before
        assert asked - began < 600, f"The fleet has completed only {done} jobs."
        if done:
            samples.append(dict(await sql.fetch(CONNECTIONS)))
        else:
            began = asked
        if done >= count:
            return {"rate": count / (asked - began), "s": asked - began}, samples
        await asyncio.sleep(0.1 if done else 0.01)


async def measure(track, url, route, workers):
    for worker in workers:
        await worker.says("Worker started")
    sql = await open_sql(url)
    async with Client(route) as yard:
        idle = {"statements": await statements_of_an_enqueue(track, yard, sql)}
        idle["% of a core idle"] = await idle_cpu(track)  # Not first: new connections have more to do.
        findings, samples = await total_rate(track, url, yard, sql)
    await sql.close()
    assert all(worker.poll() is None for worker in workers), "A worker has ended."
    if route == url:
        assert len(samples[-1]) == len(workers), "A worker has no connection."
        findings["connections"] = max(median(each.get(name, 0) for each in samples) for name in samples[-1])
    return findings | idle | {"workers": len(workers)}


def fleet(size, pooled, track):
    url, folder, workers = track.fresh("jobyard"), track.cluster.directory, []
    with pooler(track) if pooled else nullcontext(url) as route, ExitStack() as stack:
        for n in range(min(size, max(track.scaled(size), 2))):
            env = {"JOBYARD_DATABASE_URL": f"{route}&application_name=fleet-{n}"}
            workers.append(Process(["worker", f"{fleet_worker.__name__}:worker"], folder / f"{n}.log", env, folder))
            stack.callback(workers[-1].end)
        return uvloop.run(measure(track, url, route, workers))


SCENARIOS = [
    Scenario(
        "fleets",
        f"{WORKERS} worker processes on one queue: PostgreSQL's idle CPU, an enqueue's statements, and the total rate",
        {
            "two": partial(fleet, 2, False),
            "fleet": partial(fleet, WORKERS, False),
            "two pooled": partial(fleet, 2, True),
            "fleet pooled": partial(fleet, WORKERS, True),
        },
        lambda m: [
            times(m, "fleet", "two", 0.7),
            times(m, "fleet pooled", "two pooled", 0.7),
            # A worker that wakes sends one statement at least, so this lets ten wake at most.
            ("an enqueue's statements, fleet - two", m["fleet"]["statements"] - m["two"]["statements"], "<=", 8),
            ("the most connections of a worker", max(m[run]["connections"] for run in ("two", "fleet")), "<=", 4),
        ],
        setting=roomy,
    )
]
