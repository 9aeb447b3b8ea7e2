"""Helpers that tests share."""

import asyncio
import inspect
import json
import socket
import time
from datetime import timedelta

PATIENCE = 30


def seconds(count):
    return timedelta(seconds=count)


async def eventually(condition, patience=PATIENCE):
    """Wait for a function, plain or async, to return something true, and return that."""
    deadline = time.monotonic() + patience
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        if time.monotonic() > deadline:
            raise AssertionError(f"Still {value!r} after {patience} s: {inspect.getsource(condition).strip()}")
        await asyncio.sleep(0.01)


async def reaches(yard, sent, state, patience=PATIENCE):
    """Wait until a job is in the state, and return it."""
    deadline = time.monotonic() + patience
    while (job := await yard.get(getattr(sent, "id", sent))).state != state:
        assert time.monotonic() < deadline, f"{job} did not become {state}. Its errors: {job.errors}"
        await asyncio.sleep(0.01)
    return job


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


async def buffers(sql, statement, *arguments):
    """Run a statement, and return how many pages it touched: a cost that does not depend on the machine."""
    [report] = json.loads(await sql.fetchval(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {statement}", *arguments))
    return report["Plan"]["Shared Hit Blocks"] + report["Plan"]["Shared Read Blocks"]


async def history_shrinks_to(sql, jobs):
    """Prune until so many jobs are left. One try may give way to a worker's own."""

    async def pruned():
        await sql.execute("SELECT jobyard.prune_history()")
        return await sql.fetchval("SELECT count(*) FROM jobyard.jobs") == jobs

    await eventually(pruned)
