import asyncio

from jobyard import Client, Context, Worker, job
from jobyard.store.database import Database
from tests.bench.stopwatch import Stopwatch

TUNED = {"concurrency": 200}


def noop_job(tick=None):
    @job("noop")
    async def noop(ctx: Context, n: int) -> None:
        tick()

    return noop


async def prepare(url, count):
    from jobyard.store.migrate import migrate

    await migrate(Database.at(url))
    noop = noop_job()
    async with Client(url) as yard:
        for start in range(0, count, 10_000):
            await yard.enqueue_many(noop.bind(n) for n in range(start, min(start + 10_000, count)))


async def drain(url, count, tuned):
    watch = Stopwatch(count)
    worker = Worker(url, jobs=[noop_job(watch.tick)], **(TUNED if tuned else {}))
    running = asyncio.create_task(worker.run())
    findings = await watch.rate(url, f"SELECT sum(completed) >= {count} FROM jobyard.stats")
    worker.stop()
    await running
    return findings
