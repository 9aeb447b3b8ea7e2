"""Load generator: jobs that enqueue steady traffic, and a new round of incidents every quarter of an hour."""

from collections.abc import Iterable
from contextlib import closing, suppress
from datetime import timedelta

from jobyard import Call, Context, NotFound, Retry, Unique, Workflow, WrongState, job
from jobyard_web.demo import (
    books,
    checkouts,
    ledger,
    newsletters,
    orders,
    partners,
    prices,
    reports,
    statements,
    webhooks,
)
from jobyard_web.demo.database import client, connection
from jobyard_web.demo.faults import perishable

# A story takes part by having one of these functions, and being listed.
_TRAFFIC = [
    it.traffic
    for it in (orders, checkouts, webhooks, ledger, statements, reports, prices, books, newsletters, partners)
]
_INCIDENTS = [it.incidents for it in (webhooks, ledger, reports, books, newsletters, partners, checkouts)]

_ROUND = timedelta(minutes=15)
_STAGED_DEAD_LETTERS = "SELECT id FROM jobyard.jobs WHERE dead_letter AND meta ? 'demo_fault'"


@job("demo.traffic", retry=Retry(max_attempts=5))
async def traffic(ctx: Context) -> dict[str, int]:
    # A schedule would make the first visitor wait for its tick. A unique period runs at once, then once a round.
    round_of_incidents = incidents.bind().options(unique=Unique(period=_ROUND))
    return await _enqueue([round_of_incidents, *(call for story in _TRAFFIC for call in story())])


@job("demo.incidents")
async def incidents(ctx: Context) -> dict[str, int]:
    """Retry what is left of the last round, since dead letters are never pruned, and stage the next."""
    with closing(connection()) as database:
        left = await database.fetch(_STAGED_DEAD_LETTERS)
    async with client() as yard:
        for row in left:
            with suppress(NotFound, WrongState):  # An operator got there first.
                await yard.retry(row["id"], despite_callback=True)
    return await _enqueue(call for story in _INCIDENTS for call in story())


async def _enqueue(calls: Iterable[Call | Workflow]) -> dict[str, int]:
    async with client() as yard:
        sent = await yard.enqueue_many(perishable(call) if isinstance(call, Call) else call for call in calls)
    return {"enqueued": sum(not job.duplicate for job in sent)}
