"""The ceiling: claim a batch, move it to a history table, and nothing else."""

import asyncio
from time import perf_counter, process_time

import asyncpg

from tests.bench.stopwatch import pace

CLAIM = """
    UPDATE live SET active = true WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM live WHERE NOT active AND id > $1 ORDER BY id LIMIT 1000 FOR UPDATE SKIP LOCKED))
    RETURNING id, args"""
FINISH = "WITH gone AS (DELETE FROM live WHERE id = ANY ($1) RETURNING id, args) INSERT INTO done SELECT * FROM gone"


async def install(url):
    await (await asyncpg.connect(url)).execute(
        """CREATE TABLE live (id bigserial PRIMARY KEY, active boolean NOT NULL DEFAULT false, args json);
        CREATE INDEX ON live (id) WHERE NOT active; CREATE TABLE done (id bigint PRIMARY KEY, args json)"""
    )


async def fill(url, count):
    sql = await asyncpg.connect(url)
    await sql.execute("INSERT INTO live (args) SELECT json_build_object('n', n) FROM generate_series(1, $1) n", count)
    await sql.execute("ANALYZE live")


async def drain(url, count):
    claimer, finisher = await asyncpg.connect(url), await asyncpg.connect(url)
    last, finishing, began, cpu = 0, asyncio.sleep(0), None, process_time()
    while ids := [row[0] for row in await claimer.fetch(CLAIM, last)]:
        began, last = began or perf_counter(), max(ids)
        await finishing
        finishing = asyncio.create_task(finisher.execute(FINISH, ids))
    await finishing
    return pace(count, perf_counter() - began, process_time() - cpu)
