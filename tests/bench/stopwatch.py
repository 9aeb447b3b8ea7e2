"""Measures every contender in the same way."""

import asyncio
import itertools
import json
import random
import sys
from statistics import quantiles
from time import perf_counter, process_time

from tests.support.sql import open_sql


class Stopwatch:
    """From the first handler's start until the last completion is committed."""

    def __init__(self, count):
        self.count = self.left = count
        self.began = self._cpu = None
        self._all_started = asyncio.Event()

    def tick(self):
        if self.began is None:
            self.began, self._cpu = perf_counter(), process_time()
        self.left -= 1
        if not self.left:
            self._all_started.set()

    def tick_from_threads(self):
        """A `tick` for sync handlers. Taking the next of a count needs no lock."""
        loop, numbers = asyncio.get_running_loop(), itertools.count(1)

        def tick():
            if (number := next(numbers)) == 1:
                self.began, self._cpu = perf_counter(), process_time()
            if number >= self.count:
                self.left = self.count - number
                loop.call_soon_threadsafe(self._all_started.set)

        return tick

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
        return pace(self.count, asked - self.began, process_time() - self._cpu)


def pace(count, seconds, cpu):
    """`µs own` is the CPU that a job cost the contender's own process."""
    return {"rate": count / seconds, "s": seconds, "µs own": 1e6 * cpu / count}


def lots(count, size=10_000):
    return [range(start, min(start + size, count)) for start in range(0, count, size)]


async def enqueue_rate(send, count, size):
    """`send` enqueues a job for each number that it is given, in one call."""
    await send(range(-size, 0))
    began, cpu = perf_counter(), process_time()
    for numbers in lots(count, size):
        await send(numbers)
    return pace(count, perf_counter() - began, process_time() - cpu)


async def take_turns(send):
    """For each line of input, enqueues single jobs for that many seconds, and prints the jobs, the time and the CPU."""
    lines = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)
    async for line in lines:
        jobs, seconds, began, cpu = 0, float(line), perf_counter(), process_time()
        while (took := perf_counter() - began) < seconds:
            await send(range(jobs, jobs + 1))
            jobs += 1
        print(json.dumps([jobs, took, process_time() - cpu]), flush=True)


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
