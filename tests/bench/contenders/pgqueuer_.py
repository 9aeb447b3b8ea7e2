import asyncio

import asyncpg
from pgqueuer.qm import QueueManager
from pgqueuer.queries import Queries

from tests.bench.stopwatch import Stopwatch


async def prepare(url, count):
    queries = Queries.from_asyncpg_connection(await asyncpg.connect(url))
    await queries.install()
    await queries.optimize_autovacuum()
    for start in range(0, count, 10_000):
        numbers = range(start, min(start + 10_000, count))
        await queries.enqueue(["noop"] * len(numbers), [b'{"n":%d}' % n for n in numbers], [0] * len(numbers))


async def drain(url, count, tuned):
    watch = Stopwatch(count)
    if tuned:
        queries = Queries.from_asyncpg_pool(await asyncpg.create_pool(url, min_size=5, max_size=5))
    else:
        queries = Queries.from_asyncpg_connection(await asyncpg.connect(url))
    manager = QueueManager(queries)

    @manager.entrypoint("noop")
    async def noop(job):
        watch.tick()

    running = asyncio.create_task(manager.run(**({"batch_size": 500} if tuned else {})))
    findings = await watch.rate(url, "SELECT NOT EXISTS (SELECT FROM pgqueuer)")
    manager.shutdown.set()
    await running
    return findings
