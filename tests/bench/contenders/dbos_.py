"""A job is a queued workflow, and a checkpoint is a step. A queue is served only once it is registered."""

import asyncio
from contextlib import asynccontextmanager
from functools import partial

from dbos import DBOS

from tests.bench.stopwatch import Stopwatch

FINISHED = "SELECT NOT EXISTS (SELECT FROM dbos.workflow_status WHERE status <> 'SUCCESS')"


def workflow(tick, sync):
    def step(n):
        return n

    async def async_step(n):
        return n

    kept = DBOS.step()(step if sync else async_step)

    def in_thread(n):
        tick()
        for _ in range(3):
            kept(n)

    async def on_loop(n):
        tick()
        for _ in range(3):
            await kept(n)

    return DBOS.workflow(name="three")(in_thread if sync else on_loop)


@asynccontextmanager
async def launched(url, pool=20):
    # Only the version that enqueued a workflow runs it.
    own = {"name": "bench", "application_version": "1", "log_level": "ERROR"}
    DBOS(config=own | {"system_database_url": url, "sys_db_pool_size": pool})
    DBOS.launch()
    yield
    await asyncio.to_thread(DBOS.destroy)


async def install(url):
    async with launched(url):
        pass


async def fill(url, count):
    three = workflow(None, sync=False)
    async with launched(url):
        for n in range(count):
            await DBOS.enqueue_workflow_async("default", three, n)


async def drain(url, count, batch, sync, poll, pool):
    watch = Stopwatch(count)
    workflow(partial(asyncio.get_running_loop().call_soon_threadsafe, watch.tick), sync)
    async with launched(url, pool):
        await DBOS.register_queue_async("default", worker_concurrency=batch, polling_interval_sec=poll)
        return await watch.rate(url, FINISHED, kept=("SELECT count(*) FROM dbos.operation_outputs", 3 * count))
