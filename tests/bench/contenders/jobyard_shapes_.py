"""jobyard, with jobs that do more than succeed."""

import asyncio
from datetime import timedelta

from jobyard import Client, Context, Limit, Retry, chain, job
from tests.bench.contenders.jobyard_ import install, noop_job, working
from tests.bench.stopwatch import Stopwatch, enqueue_rate, lots
from tests.support.sql import open_sql, resolved

__all__ = ["drain", "enqueue", "fail", "fill", "install"]

LATER = timedelta(hours=1)
RETRIES = {"failing": Retry(max_attempts=1), "retried": Retry(max_attempts=25, backoff=[LATER])}
ENDINGS = {"failing": "failed", "retried": "retried"}


def job_of(shape, tick):
    async def fails(ctx: Context, n: int) -> None:
        tick()
        raise ConnectionError(f"The payment service did not answer for order {n}.")

    def sync(ctx: Context, n: int) -> None:
        tick()

    return job("noop")(fails) if shape in RETRIES else job("noop")(sync) if shape == "sync" else noop_job(tick)


def sender(yard, shape):
    noop = noop_job()
    limits = [Limit(f"customer-{n}", concurrency=10_000) for n in range(100)]
    make = {
        "limits": lambda n: noop.bind(n).options(limit=limits[n % 100]),
        "one key": lambda n: noop.bind(n).options(limit=Limit("api", concurrency=4)),
        "one group": lambda n: noop.bind(n).options(group="account"),
        "unique": lambda n: noop.bind(n).options(unique=True),
        "chains": lambda n: chain(noop.bind(n), noop.bind(n + 1), noop.bind(n + 2)),
    }.get(shape, noop.bind)
    return lambda numbers: yard.enqueue_many(map(make, numbers[::3] if shape == "chains" else numbers))


def whole(count, shape):
    return count - count % 3 if shape == "chains" else count


async def fill(url, count, shape):
    async with Client(url) as yard:
        for numbers in lots(whole(count, shape), 9000):
            await sender(yard, shape)(numbers)


async def enqueue(url, count, size, shape):
    async with Client(url) as yard:
        findings = await enqueue_rate(sender(yard, shape), count := whole(count, shape), size)
    stored = await (await open_sql(url)).fetchval("SELECT count(*) FROM jobyard.jobs")
    assert stored == count + size, f"{stored} jobs were stored"
    return findings


async def drain(url, count, shape, batch):
    watch, sql = Stopwatch(count := whole(count, shape)), await open_sql(url)
    ended = f"SELECT coalesce(sum({ENDINGS.get(shape, 'completed')}), 0) FROM jobyard.stats"
    done = f"SELECT ({ended}) >= {await sql.fetchval(ended) + count}"
    tick = watch.tick_from_threads() if shape == "sync" else watch.tick
    async with working(url, job_of(shape, tick), batch, retry=RETRIES.get(shape)):
        return await watch.rate(url, resolved(done))


async def fail(url, count, times):
    """Leaves every job waiting, after so many failures."""
    sql = await open_sql(url)
    retry = Retry(max_attempts=25, backoff=[*[timedelta(milliseconds=1)] * (times - 1), LATER])
    async with working(url, job_of("retried", lambda: None), 100, retry=retry):
        while await sql.fetchval("SELECT coalesce(sum(retried), 0) FROM jobyard.stats") < count * times:
            await asyncio.sleep(0.2)
    assert await sql.fetchval("SELECT count(*) FROM jobyard.jobs WHERE attempt = $1", times) == count
