"""A checkpoint that is still being written when its worker loses the job."""

import asyncio
import gc

from jobyard import job
from jobyard.worker.checkpoints.writer import CheckpointWriter
from tests.support import eventually, reaches


async def test_it_is_refused_with_no_stray_error_and_its_function_runs_again(yard, sql, start_worker, monkeypatch):
    calls, stray, unwound, write = [], [], asyncio.Event(), CheckpointWriter.write
    asyncio.get_running_loop().set_exception_handler(lambda _, report: stray.append(report))

    async def slowly(*arguments):
        await unwound.wait()
        return await write(*arguments)

    async def charge():
        calls.append(len(calls))
        return calls[-1]

    @job("order")
    async def order(ctx):
        try:
            return await ctx.run("charge", charge)
        finally:
            unwound.set()

    monkeypatch.setattr(CheckpointWriter, "write", slowly)
    sent = await yard.enqueue(order.bind())
    worker = await start_worker(order)
    await eventually(lambda: calls)
    await sql.execute(
        "UPDATE jobyard.worker SET state = 'lost'; SELECT jobyard.rescue_jobs(NULL, '-infinity', 'infinity')"
    )
    worker.engine.heartbeat.beat_now()
    assert (await reaches(yard, sent, "completed")).result == 1
    gc.collect()
    assert stray == []
