"""Jobs for worker processes. They keep their own record in files, apart from the database."""

import asyncio
import os
import sys
import time
from collections import namedtuple
from functools import cache
from pathlib import Path

from jobyard import Retry, Worker, job

TARGET = "tests.support.fleet:worker"
Entry = namedtuple("Entry", "at pid event name")


@cache
def _record():
    return os.open(f"record-{os.getpid()}", os.O_WRONLY | os.O_CREAT | os.O_APPEND)


def note(event, name):
    os.write(_record(), f"{time.monotonic()} {os.getpid()} {event} {name}\n".encode())


def read_record(folder, event=None):
    """Every process's entries, oldest first."""
    lines = (line.split() for path in folder.glob("record-*") for line in path.read_text().split("\n")[:-1])
    entries = sorted(Entry(float(at), int(pid), what, name) for at, pid, what, name in lines)
    return [entry for entry in entries if event in (None, entry.event)]


@job("count")
async def count(ctx, name: str, seconds: float = 0):
    note("start", name)
    await asyncio.sleep(seconds)
    note("end", name)


@job("wait", retry=Retry(max_attempts=1))
async def wait(ctx, name: str):
    """Runs until a file of that name appears, and returns its process's id."""
    note("start", name)
    try:
        while not Path(name).exists():
            await asyncio.sleep(0.01)
    except asyncio.CancelledError:
        note("cancelled", name)
        raise
    return os.getpid()


@job("block.loop")
async def block_loop(ctx, name: str, seconds: float):
    note("start", name)
    time.sleep(seconds)


@job("block.thread", retry=Retry(max_attempts=1))
def block_thread(ctx, name: str):
    note("start", name)
    time.sleep(600)


@job("poison")
async def poison(ctx):
    await asyncio.sleep(0.05)
    os._exit(1)


@job("exit.in.task", retry=Retry(max_attempts=1))
async def exit_in_task(ctx):
    async def leave():
        sys.exit(3)

    await asyncio.gather(leave())


worker = Worker(jobs=[count, wait, block_loop, block_thread, poison, exit_in_task])
