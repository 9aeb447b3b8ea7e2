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


def _rest(waited):
    """A condition that is slow to come is asked about less often, which leaves the CPU to what it waits for."""
    return asyncio.sleep(min(max(waited / 10, 0.01), 0.05))


async def eventually(condition, patience=PATIENCE):
    """Wait for a function, plain or async, to return something true, and return that."""
    start = time.monotonic()
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        if (waited := time.monotonic() - start) > patience:
            raise AssertionError(f"Still {value!r} after {patience} s: {inspect.getsource(condition).strip()}")
        await _rest(waited)


async def reaches(yard, sent, state, patience=PATIENCE):
    """Wait until a job is in the state, and return it."""
    start = time.monotonic()
    while (job := await yard.get(getattr(sent, "id", sent))).state != state:
        waited = time.monotonic() - start
        assert waited < patience, f"{job} did not become {state}. Its errors: {job.errors}"
        await _rest(waited)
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
