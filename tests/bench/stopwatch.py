"""Measures every contender in the same way."""

import asyncio
import random
from statistics import quantiles
from time import perf_counter

from tests.support.sql import open_sql


class Stopwatch:
    """From the first handler's start until the last completion is committed."""

    def __init__(self, count):
        self.count = self.left = count
        self.began = None
        self._all_started = asyncio.Event()

    def tick(self):
        if self.began is None:
            self.began = perf_counter()
        self.left -= 1
        if not self.left:
            self._all_started.set()

    async def rate(self, url, finished_sql, kept=None):
        """`kept` is a query and its answer, which show afterwards that all the work was stored."""
        connection = await open_sql(url)
        finished = await connection.prepare(finished_sql)
        await self._all_started.wait()
        while True:
            asked = perf_counter()
            if await finished.fetchval():
                break
            await asyncio.sleep(0.002)
        assert not kept or await connection.fetchval(kept[0]) == kept[1], "some work was not stored"
        await connection.close()
        assert self.left == 0, "a job ran twice"
        return {"rate": self.count / (asked - self.began)}


def lots(count, size=10_000):
    return [range(start, min(start + size, count)) for start in range(0, count, size)]


async def enqueue_rate(send, count, size):
    """`send` enqueues a job for each number that it is given, in one call."""
    await send(range(size))
    began = perf_counter()
    for numbers in lots(count, size):
        await send(numbers)
    return {"rate": count / (perf_counter() - began)}


class Latency:
    """From calling enqueue until the handler starts, on a worker that has been idle for 15 to 45 ms."""

    def __init__(self):
        self._started = None

    def tick(self):
        self._started.set_result(perf_counter())

    async def measure(self, send, count):
        await asyncio.sleep(1)
        chance, took = random.Random(1), []
        for _ in range(count + 10):
            self._started = asyncio.get_running_loop().create_future()
            began = perf_counter()
            await send(range(1))
            took.append((await self._started - began) * 1000)
            await asyncio.sleep(chance.uniform(0.015, 0.045))
        cuts = quantiles(took[10:], n=100)
        return {"p50": cuts[49], "p99": cuts[98]}
