"""Its groups are its locks."""

import asyncio
from contextlib import asynccontextmanager, suppress

import procrastinate

from tests.bench.stopwatch import Latency, Stopwatch, enqueue_rate, lots, take_turns


@asynccontextmanager
async def opened(url, tick=None, concurrency=None):
    app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=url))

    @app.task(name="noop")
    async def noop(n):
        tick()

    def send(numbers):
        if len(numbers) == 1:
            return noop.defer_async(n=numbers[0])
        return noop.batch_defer_async(*({"n": n} for n in numbers))

    async with app.open_async():
        if concurrency:
            running = asyncio.create_task(app.run_worker_async(concurrency=concurrency, install_signal_handlers=False))
        yield app, noop, send
        if concurrency:
            running.cancel()
            with suppress(asyncio.CancelledError):
                await running


async def install(url):
    async with opened(url) as (app, _, _):
        await app.schema_manager.apply_schema_async()


async def fill(url, count, groups=0):
    async with opened(url) as (app, noop, send):
        for numbers in lots(count):
            if groups:
                jobs = [noop.configure(lock=str(n % groups)).make_new_job(n=n) for n in numbers]
                await app.job_manager.batch_defer_jobs_async(jobs)
            else:
                await send(numbers)


async def drain(url, count, batch=1, groups=0):
    watch = Stopwatch(count)
    async with opened(url, watch.tick, batch):
        return await watch.rate(url, "SELECT NOT EXISTS (SELECT FROM procrastinate_jobs WHERE status <> 'succeeded')")


async def enqueue(url, count, size):
    async with opened(url) as (_, _, send):
        return await enqueue_rate(send, count, size)


async def turns(url):
    async with opened(url) as (_, _, send):
        await take_turns(send)


async def latency(url, count):
    clock = Latency()
    async with opened(url, clock.tick, 1) as (_, _, send):
        return await clock.measure(send, count)
