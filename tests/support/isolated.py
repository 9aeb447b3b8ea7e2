"""Jobs that run in child processes. Those that hang first note their own id and a subprocess's in a file."""

import asyncio
import ctypes
import os
import signal
import subprocess
import threading
import time
from contextlib import asynccontextmanager, contextmanager
from datetime import timedelta
from pathlib import Path

import asyncpg
import psycopg
from opentelemetry import trace

from jobyard import Discard, Retry, Snooze, Worker, job

TARGET = "tests.support.isolated:worker"
TWICE = Retry(max_attempts=2, initial=timedelta(0), never_on=LookupError)

time.sleep(float(os.environ.get("IMPORT_TAKES", "0")))


class Unpicklable(Exception):
    def __init__(self, text, *, lock):
        super().__init__(text)
        self.lock = lock


@contextmanager
def outer(ctx):
    os.environ["ENTERED_FOR"] = str(ctx.job_id)
    yield


@asynccontextmanager
async def own_pid(ctx):
    yield os.getpid()


@job("echo")
async def echo(ctx, value=None):
    return value


@job("inspect", process=True)
def inspect(ctx):
    return {
        "pids": [os.getpid(), ctx.deps],
        "entered": os.environ.get("ENTERED_FOR") == str(ctx.job_id),
        "context": [ctx.type, ctx.queue, ctx.attempt, ctx.max_attempts, ctx.meta, ctx.wait(ctx.parent_results())],
        "trace": trace.format_trace_id(trace.get_current_span().get_span_context().trace_id),
    }


@job("resume", process=True, retry=TWICE)
async def resume(ctx, items: list[int], gate: str):
    if ctx.saved is None:
        for done in range(1001):
            ctx.progress(done / 1000)
        while not Path(gate).exists():
            await asyncio.sleep(0.01)
        await ctx.save("half")
        ctx.mark_done(1)
        raise ValueError
    ctx.follow_up(echo.bind([ctx.saved, items]))
    return object()


@job("commit", process=True, retry=Retry(max_attempts=1))
async def commit(ctx, url: str):
    conn = await asyncpg.connect(url)
    async with conn.transaction():
        await conn.execute("CREATE TABLE written ()")
        ctx.follow_up(echo.bind("after"))
        await ctx.complete_in(conn, "committed")
    os._exit(0)


@job("commit.sync", process=True, retry=Retry(max_attempts=1))
def commit_sync(ctx, url: str):
    with psycopg.connect(url) as conn:
        conn.execute("CREATE TABLE written ()")
        ctx.follow_up(echo.bind("after"))
        ctx.wait(ctx.complete_in(conn, "committed"))
    os._exit(0)


@job("fail", process=True, retry=TWICE)
def fail(ctx, how: str, password: str = ""):
    if how == "segfault":
        ctypes.CDLL(None).prctl(4, 0)  # PR_SET_DUMPABLE, so that no core file is left
        os.kill(os.getpid(), signal.SIGSEGV)
    if how == "exit":
        os._exit(3)
    raise {
        "own": Unpicklable(f"refused {password}", lock=threading.Lock()),
        "key": KeyError("gone"),
        "snooze": Snooze(timedelta(hours=1)),
        "snooze its key": Snooze(timedelta(hours=1), whole_key=True),
        "discard": Discard("no use"),
    }[how]


@job("hang", process=True, retry=Retry(max_attempts=1))
def hang(ctx, file: str, hold_the_gil: bool = False):
    ctx.on_cancel(Path(f"{file}.told").touch)
    Path(f"{file}.new").write_text(f"{os.getpid()} {subprocess.Popen(['sleep', '600']).pid}")
    Path(f"{file}.new").rename(file)
    (ctypes.PyDLL(None) if hold_the_gil else time).sleep(600)


worker = Worker(jobs=[hang])
