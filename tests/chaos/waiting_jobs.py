"""The work that waits. Each handler notes, under its job's id, what it did and what it was given."""

import asyncio
from datetime import timedelta
from itertools import count

from jobyard import Discard, JobFailed, job, parallel
from tests.chaos.record import note, recorded
from tests.chaos.transactions import own_transaction

NAP = timedelta(milliseconds=50)
PARCELS = ["first", "second"]
MAILS = ["one", "two", "three", "last"]


async def effect(job_id, what):
    mark = note(job_id, what)
    await asyncio.sleep(0.01)
    return mark


@job("order")
async def order(ctx, name: str, patience: float | None = None, jams: bool = False):
    """The example of the docs. If it `jams`, one of its parcels becomes a dead letter."""
    with recorded(ctx.job_id, name) as mark:
        note(ctx.job_id, "charged", await ctx.run("charge", effect, ctx.job_id, "charge"))
        try:
            parcels = await ctx.receive("approval", timeout=patience and timedelta(seconds=patience))
            note(ctx.job_id, "approval", ",".join(parcels))
            await ctx.sleep("cool-off", NAP)
            calls = (ship.bind(str(ctx.job_id), parcel, jams and parcel == PARCELS[0]) for parcel in parcels)
            await ctx.join("parcels", parallel(calls))
        except (TimeoutError, JobFailed):
            note(ctx.job_id, "refunded", await ctx.run("refund", effect, ctx.job_id, "refund"))
        else:
            note(ctx.job_id, "shipped")
        return mark


@job("ship")
async def ship(ctx, order_id: str, parcel: str, jams: bool):
    with recorded(ctx.job_id, f"ship/{order_id}/{parcel}") as mark:
        if jams and not ctx.saved:
            await ctx.save(True)
            raise Discard
        await asyncio.sleep(0.05)  # It is still at work when the other parcel jams.
        note(order_id, "ship", parcel)
        return mark


@job("inbox")
async def inbox(ctx, name: str):
    with recorded(ctx.job_id, name) as mark:
        for n in count():
            mail = await ctx.receive(f"mail-{n}", message="mail")
            note(ctx.job_id, f"mail-{n}", mail)
            if mail == MAILS[-1]:
                break
        return mark


@job("reserve")
async def reserve(ctx, name: str, isolation: str, fails_first: bool):
    """It keeps a checkpoint with a write of its own, and meets that again after a sleep."""
    with recorded(ctx.job_id, name) as mark:
        async with own_transaction(isolation) as connection:
            await ctx.run_in(connection, "reserve", connection.execute, "INSERT INTO effect VALUES ($1)", name)
            if fails_first and ctx.attempt == 1:
                raise ValueError
        await ctx.sleep("nap", NAP)
        return mark
