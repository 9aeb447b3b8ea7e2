"""Checkouts: one job charges, waits for an approval, cools off, and ships its parcels or else refunds."""

import asyncio
import logging
import random
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta

from jobyard import Call, Context, JobFailed, Options, WrongState, job, parallel
from jobyard_web.demo.database import client

log = logging.getLogger(__name__)

_COOL_OFF = timedelta(seconds=5)
_SHARE_OF_TICKS = 0.2


async def charge(order: int, idempotency_key: str) -> str:
    log.info("Charging the card for order %d", order)
    await asyncio.sleep(random.uniform(0.2, 0.6))
    return f"ch_{idempotency_key[:8]}"


async def refund(charge_id: str) -> str:
    log.info("Refunding %s", charge_id)
    await asyncio.sleep(random.uniform(0.2, 0.6))
    return charge_id.replace("ch_", "re_")


@job("order.ship")
async def ship(ctx: Context, order: int, parcel: int) -> str:
    await asyncio.sleep(random.uniform(0.3, 0.8))
    return f"TRACK-{order}-{parcel}"


@job("order.checkout")
async def checkout(ctx: Context, order: int, parcels: int = 2, approval_seconds: int = 20) -> str:
    charge_id = await ctx.run("charge", charge, order, ctx.idempotency_key("charge"))
    with suppress(TimeoutError, JobFailed):
        # Any message but `false` approves, so that a visitor need type nothing.
        if await ctx.receive("approval", timeout=timedelta(seconds=approval_seconds)) is not False:
            await ctx.sleep("cool-off", _COOL_OFF)
            await ctx.join("parcels", parallel(ship.bind(order, parcel + 1) for parcel in range(parcels)))
            return "shipped"
    await ctx.run("refund", refund, charge_id)
    return "refunded"


@checkout.defaults
def _by_order(order: int, parcels: int = 0, approval_seconds: int = 0) -> Options:
    return {"tags": [f"order:{order}"], "unique": f"checkout:{order}"}


@job("order.review", delay=timedelta(seconds=3))
async def review(ctx: Context, order: int, approved: bool) -> None:
    """The fraud check, which answers for small orders."""
    async with client() as yard:
        with suppress(WrongState):  # The order has timed out, or an operator has cancelled it.
            await yard.send(checkout.bind(order), "approval", approved, idempotency_key="review")


def _small_order(approved: bool | None) -> Iterator[Call]:
    """With None, no answer comes."""
    order = random.randrange(100_000, 1_000_000)
    yield checkout.bind(order, random.randint(1, 3))
    if approved is not None:
        yield review.bind(order, approved)


def traffic() -> Iterator[Call]:
    if random.random() < _SHARE_OF_TICKS:
        yield from _small_order(random.choices([True, False, None], [8, 1, 1])[0])


def incidents() -> Iterator[Call]:
    """One order for each ending, and two large ones that wait half an hour for a person."""
    for approved in (True, False, None):
        yield from _small_order(approved)
    for _ in range(2):
        yield checkout.bind(random.randrange(100_000, 1_000_000), parcels=5, approval_seconds=1800)
