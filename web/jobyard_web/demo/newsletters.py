"""Newsletters for several shops. One of them floods the queue, and the others still get their turns."""

import asyncio
import random
from collections.abc import Iterator

from jobyard import Call, Context, job

_SHOPS = ("bakery", "bike-shop", "bookshop", "florist", "tea-room")
_NOISY = "megastore"


@job("newsletter.send", queue="newsletters")
async def send(ctx: Context, issue: int, reader: int) -> dict[str, object]:
    await asyncio.sleep(random.uniform(0.4, 0.8))  # The mail server takes its time.
    return {"shop": ctx.tenant, "issue": issue, "reader": reader}


def traffic() -> Iterator[Call]:
    yield send.bind(random.randint(1, 40), random.randrange(1000)).options(tenant=random.choice(_SHOPS))


def incidents() -> Iterator[Call]:
    """About four minutes of work."""
    return (send.bind(7, reader).options(tenant=_NOISY) for reader in range(700))
