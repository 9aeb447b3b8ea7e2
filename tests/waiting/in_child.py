"""Job types for a child process."""

import asyncio
import os

import psycopg

from jobyard import job
from tests.waiting.helpers import HOUR


@job("double")
async def double(ctx, number: int) -> int:
    return 2 * number


def reserve(conn) -> int:
    return conn.execute("INSERT INTO stock VALUES (1) RETURNING 7").fetchone()[0]


@job("sync.child", process=True)
def sync_child(ctx, url: str):
    with psycopg.connect(url, autocommit=True) as conn, conn.transaction():
        reserved = ctx.wait(ctx.run_in(conn, "reserve", reserve, conn))
    try:
        said = ctx.wait(ctx.receive("go"))
    except Exception:
        return "swallowed"
    return [reserved, said, ctx.wait(ctx.join("twice", double.bind(said))), ctx.wait(ctx.run("pid", os.getpid))]


@job("async.child", process=True)
async def async_child(ctx):
    return await asyncio.gather(ctx.run("one", lambda: 1), ctx.receive("go", timeout=HOUR), return_exceptions=True)
