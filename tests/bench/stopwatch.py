"""Times a drain in the same way for every contender."""

import asyncio
from time import perf_counter

import asyncpg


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

    async def rate(self, url, finished_sql):
        connection = await asyncpg.connect(url)
        await self._all_started.wait()
        while True:
            asked = perf_counter()
            if await connection.fetchval(finished_sql):
                break
            await asyncio.sleep(0.002)
        await connection.close()
        assert self.left == 0, "a job ran twice"
        return {"rate": self.count / (asked - self.began)}
