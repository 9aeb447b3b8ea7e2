"""It has no group key, so each group is an entrypoint with a concurrency limit of 1."""

import asyncio
from contextlib import asynccontextmanager

import asyncpg
from pgqueuer.qm import QueueManager
from pgqueuer.queries import Queries

from tests.bench.stopwatch import Latency, Stopwatch, enqueue_rate, lots, take_turns


async def connect(url):
    return Queries.from_asyncpg_connection(await asyncpg.connect(url))


def sender(queries, groups=0):
    def send(numbers):
        names = [f"noop{n % groups}" for n in numbers] if groups else ["noop"] * len(numbers)
        return queries.enqueue(names, [b'{"n":%d}' % n for n in numbers], [0] * len(numbers))

    return send


@asynccontextmanager
async def working(url, tick, batch=None, groups=0):
    pool = await asyncpg.create_pool(url, min_size=5, max_size=5) if batch else None
    manager = QueueManager(Queries.from_asyncpg_pool(pool) if pool else await connect(url))

    async def noop(job):
        tick()

    for name in [f"noop{n}" for n in range(groups)] or ["noop"]:
        manager.entrypoint(name, concurrency_limit=1 if groups else 0)(noop)
    running = asyncio.create_task(manager.run(**({"batch_size": batch} if batch else {})))
    yield
    manager.shutdown.set()
    await running


async def install(url):
    queries = await connect(url)
    await queries.install()
    await queries.optimize_autovacuum()


async def fill(url, count, groups=0):
    send = sender(await connect(url), groups)
    for numbers in lots(count):
        await send(numbers)


async def drain(url, count, batch=None, groups=0):
    watch = Stopwatch(count)
    async with working(url, watch.tick, batch, groups):
        return await watch.rate(url, "SELECT NOT EXISTS (SELECT FROM pgqueuer)")


async def enqueue(url, count, size):
    return await enqueue_rate(sender(await connect(url)), count, size)


async def turns(url):
    await take_turns(sender(await connect(url)))


async def latency(url, count):
    clock = Latency()
    async with working(url, clock.tick):
        return await clock.measure(sender(await connect(url)), count)
