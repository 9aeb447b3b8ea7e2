"""Joins with real workers."""

import asyncio

import pytest

from jobyard import CallbackRan, JobFailed, Retry, chain, job, parallel
from tests.cli.test_operator_commands import run
from tests.support import eventually, reaches
from tests.web.serving import http, server

__all__ = ["http", "run", "server"]

ONCE = Retry(max_attempts=1)


async def test_no_way_to_retry_ships_an_order_that_was_refunded(yard, sql, start_worker, run, http):
    done, van = [], asyncio.Event()

    @job("ship", retry=ONCE)
    async def ship(ctx, parcel: str):
        if parcel == "lost":
            raise OSError("no van")
        await van.wait()
        done.append(parcel)

    @job("fulfil", retry=ONCE)
    async def fulfil(ctx):
        try:
            await ctx.join("parcels", chain(parallel(ship.bind("lost"), ship.bind("slow")), ship.bind("held")))
        except JobFailed:
            await ctx.run("refund", done.append, "refund")
            raise

    sent = await yard.enqueue(fulfil.bind())
    await start_worker(ship, fulfil)
    query = "SELECT job_id, workflow_id FROM jobyard.workflow_step WHERE state = 'failed' AND job_id IS NOT NULL"
    lost, flow = await eventually(lambda: sql.fetchrow(query))
    van.set()
    await reaches(yard, sent, "discarded")
    assert done == ["slow", "refund"]

    words = "that had joined it"
    with pytest.raises(CallbackRan, match=words):
        await yard.retry(lost)
    assert words in await run("workflows", "retry", flow, exits=1)
    assert (await http.post(f"/ojs/v1/dead-letter/{lost}/retry")).status_code == 409
    for reply in (await http.get(f"/workflows/{flow}"), await http.post(f"/jobs/{lost}/retry")):
        assert (words in reply.text, f"/jobs/{sent.id}" in reply.text) == (True, True)
    await run("dead", "retry", "--all", "--yes", exits=1)
    again = await reaches(yard, sent, "discarded")
    assert [error.type for error in again.errors] == [again.errors[0].type] * 2
    assert (len((await yard.get(lost)).errors), done) == (1, ["slow", "refund"])


async def test_cancelling_a_job_stops_a_handler_that_runs_three_joins_below(yard, sql, start_worker):
    began = asyncio.Event()

    @job("dig")
    async def dig(ctx, depth: int):
        if depth:
            await ctx.join("deeper", dig.bind(depth - 1))
        began.set()
        await asyncio.Event().wait()

    sent = await yard.enqueue(dig.bind(3))
    await start_worker(dig)
    await eventually(began.is_set)
    await yard.cancel(sent.id)
    await eventually(lambda: sql.fetchval("SELECT count(*) = 4 FROM jobyard.jobs WHERE state = 'cancelled'"))
    await eventually(lambda: sql.fetchval("SELECT count(rested_at) = 3 FROM jobyard.workflow"))
