"""jobyard, with handlers that keep checkpoints."""

import asyncio
import random
from statistics import quantiles
from time import perf_counter

from jobyard import Client, Context, job
from tests.bench.contenders.jobyard_ import fill, install, working
from tests.bench.stopwatch import Stopwatch
from tests.support.sql import open_sql, resolved

__all__ = ["drain", "fill", "install", "latency"]


async def step(n: int) -> int:
    return n


async def drain(url, count, batch):
    watch = Stopwatch(count)

    @job("noop")
    async def three(ctx: Context, n: int) -> None:
        watch.tick()
        for name in ("reserve", "charge", "confirm"):
            await ctx.run(name, step, n)

    done = resolved(f"SELECT coalesce(sum(completed), 0) >= {count} FROM jobyard.stats")
    async with working(url, three, batch):
        return await watch.rate(url, done, kept=(resolved("SELECT count(*) FROM jobyard.checkpoint"), 3 * count))


async def latency(url, count):
    """From calling `send` until a suspended job's `receive` returns, on a worker that has been idle for 15 to 45 ms."""
    received, chance, took, sql = asyncio.Queue(), random.Random(1), [], await open_sql(url)

    @job("approve")
    async def approve(ctx: Context) -> None:
        await ctx.receive("approval")
        received.put_nowait(perf_counter())

    suspended = "SELECT count(*) FROM jobyard.live_job WHERE id = ANY ($1) AND waits_for = 'message'"
    async with Client(url) as yard, working(url, approve):
        ids = [sent.id for sent in await yard.enqueue_many(approve.bind() for _ in range(count + 10))]
        while await sql.fetchval(suspended, ids) < len(ids):
            await asyncio.sleep(0.1)
        await asyncio.sleep(1)
        for job_id in ids:
            began = perf_counter()
            await yard.send(job_id, "approval")
            took.append((await received.get() - began) * 1000)
            await asyncio.sleep(chance.uniform(0.015, 0.045))
    cuts = quantiles(took[10:], n=100)
    return {"p50": cuts[49], "p99": cuts[98]}
