"""Enqueue statement, sent on jobyard's connection or inside the caller's transaction."""

from typing import Any

from jobyard.info import Enqueued
from jobyard.store.batch import BaseBatch, Batch
from jobyard.store.connect import user_transaction
from jobyard.store.connect.database import DEADLINE, Pool

_ENQUEUE = (
    "SELECT place, CAST(id AS text), outcome"
    " FROM jobyard.enqueue_jobs(CAST(CAST($1 AS text) AS json), CAST(CAST($2 AS text) AS json), {})"
)
_ALONE, _WITHIN = _ENQUEUE.format("false"), _ENQUEUE.format("true")
_BYTES_A_SECOND = 200_000


async def enqueue_alone(pool: Pool, batch: Batch) -> list[Enqueued]:
    jobs, workflows = batch.parameters()
    if pool.joins_transactions:
        return batch.results(await pool.fetch_within(_WITHIN, jobs, workflows))
    return batch.results(await pool.fetch(_ALONE, jobs, workflows, deadline=deadline_for(batch, len(jobs))))


async def enqueue_within(conn: object, schema: str, batch: Batch) -> list[Enqueued]:
    return batch.results(await user_transaction.fetch(conn, schema, _WITHIN, *batch.parameters()))


def deadline_for(batch: BaseBatch[Any], size: int) -> float:
    # A unique job waits for any open transaction that has enqueued the same key.
    return DEADLINE + size / _BYTES_A_SECOND + (60 if batch.conflict_policies else 0)
