"""The work. A job's name says what the checker may expect of it: `group/7/1200`, `flow/33/on_success`."""

import asyncio
import os
import time
from datetime import timedelta
from pathlib import Path

from jobyard import Discard, Limit, Retry, Unique, Worker, cron, job
from tests.chaos.record import recorded
from tests.chaos.transactions import own_transaction
from tests.chaos.waiting_jobs import inbox, order, reserve, ship

TARGET = "tests.chaos.jobs:worker"
PATIENT = Retry(max_attempts=1000, backoff=[timedelta(milliseconds=100)])
NARROW = Limit("narrow", concurrency=2)
# A start lags behind its claim. A concurrency bounds how many can, so that a rate is checked with no guess at the lag.
PACED = Limit("paced", concurrency=2, rate=5)
QUEUE = Limit("limited", concurrency=3, rate=10, per=timedelta(milliseconds=250))
TENANT = Limit("metered", concurrency=2, rate=8, per=timedelta(milliseconds=250))
SHARED = "shared"  # the queue that a tenant floods
FLOOD = 60
LINE = Limit("line", concurrency=5)  # a key that a tenant floods
HOOK = Limit("hook", concurrency=2, break_after=3)
FAILING_CALLS = HOOK.break_after + HOOK.concurrency - 1


@job("work")
async def work(ctx, name: str, seconds: float = 0, fails_first: bool = False):
    with recorded(ctx.job_id, name) as mark:
        await asyncio.sleep(seconds)
        if fails_first and ctx.attempt == 1:
            raise ValueError
        return mark


@job("needs.operator")
async def needs_operator(ctx, name: str):
    with recorded(ctx.job_id, name) as mark:
        if not ctx.saved:
            await ctx.save(True)
            raise Discard
        return mark


@job("gather", unique=Unique(args=["key"], on_conflict="append"), delay=timedelta(milliseconds=300))
async def gather(ctx, key: int, items: list[str]):
    with recorded(ctx.job_id, f"gather/{key}/{','.join(items)}") as mark:
        return mark


@job("pay")
async def pay(ctx, name: str, isolation: str):
    with recorded(ctx.job_id, name) as mark:
        async with own_transaction(isolation) as connection:
            await connection.execute("INSERT INTO effect VALUES ($1)", name)
            await ctx.complete_in(connection, mark)


@job("deliver")
async def deliver(ctx, name: str):
    """Its endpoint is a file, which fails its first calls and then recovers."""
    with recorded(ctx.job_id, name) as mark, Path(f"endpoint-{name.split('/')[1]}").open("ab", buffering=0) as calls:
        calls.write(b".")
        if calls.tell() <= FAILING_CALLS:
            raise ConnectionError
        return mark


@job("tick")
async def tick(ctx):
    with recorded(ctx.job_id, f"tick/{ctx.intended_at.timestamp():.0f}") as mark:
        return mark


@job("block.loop")
async def block_loop(ctx, name: str, seconds: float):
    with recorded(ctx.job_id, name) as mark:
        time.sleep(seconds)
        return mark


@job("linger")
def linger(ctx, name: str, gate: str):
    """Deaf to its worker. Each run goes on until the harness says so, so that a fault is sure to meet one."""
    with recorded(ctx.job_id, name) as mark:
        Path(f"{gate}.running.{os.getpid()}").touch()
        while not (Path(f"{gate}.all").exists() or Path(f"{gate}.{os.getpid()}").exists()):
            time.sleep(0.02)
        return mark


worker = Worker(
    jobs=[work, needs_operator, gather, pay, deliver, tick, block_loop, linger, order, ship, inbox, reserve],
    queues={"default": None, "other": None, QUEUE.key: None, SHARED: 3},
    schedules=[cron("tick", "* * * * * *", tick.bind(), overlap="allow")],
    retry=PATIENT,
    concurrency=50,
)
