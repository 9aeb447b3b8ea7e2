"""Sends jobs to the database, on jobyard's connection or inside the caller's transaction."""

import sys
from collections.abc import Sequence
from typing import Any, cast
from uuid import UUID

import asyncpg
import msgspec

from jobyard.errors import DuplicateJob, InvalidInput
from jobyard.info import Enqueued
from jobyard.store.database import DEADLINE, MISSING_SCHEMA_STATES, Pool, Row, in_schema, missing_schema
from jobyard.store.new_job import NewJob

MAX_BATCH_BYTES = 256 * 1024 * 1024
# Text in and text out, so that no codec that the caller has set on the connection comes into it.
_ENQUEUE = "SELECT place, CAST(id AS text), outcome FROM jobyard.enqueue_jobs(CAST(CAST({} AS text) AS json))"
_BYTES_A_SECOND = 200_000


async def enqueue_alone(pool: Pool, jobs: Sequence[NewJob]) -> list[Enqueued]:
    """Enqueue in a transaction of its own."""
    batch = _encode(jobs)
    # A unique job waits for any open transaction that has enqueued the same key.
    deadline = DEADLINE + len(batch) / _BYTES_A_SECOND + (60 if any(job.on_conflict for job in jobs) else 0)
    return _results(jobs, await pool.fetch(_ENQUEUE.format("$1"), batch, deadline=deadline))


async def enqueue_within(conn: object, schema: str, jobs: Sequence[NewJob]) -> list[Enqueued]:
    """Enqueue through the caller's own connection or session, whose driver's errors pass through."""
    batch = _encode(jobs)
    rows: Sequence[Row]
    try:
        if isinstance(conn, asyncpg.Connection):
            rows = await conn.fetch(in_schema(_ENQUEUE.format("$1"), schema), batch)
        elif _is_sqlalchemy(conn):
            # Through `execute`: the driver's own connection is outside the transaction until it has run one.
            statement = sys.modules["sqlalchemy"].text(in_schema(_ENQUEUE.format(":batch"), schema))
            rows = (await cast(Any, conn).execute(statement, {"batch": batch})).all()
        else:
            raise InvalidInput(
                "conn must be an asyncpg connection, or SQLAlchemy's AsyncSession or AsyncConnection, "
                f"not {type(conn).__name__}. Pass the one that holds your transaction."
            )
    except Exception as error:
        if getattr(getattr(error, "orig", error), "sqlstate", None) in MISSING_SCHEMA_STATES:
            raise missing_schema(schema) from None
        raise
    return _results(jobs, rows)


def _is_sqlalchemy(conn: object) -> bool:
    # Whoever passes a session has imported SQLAlchemy. Nobody else should pay for loading it.
    module = sys.modules.get("sqlalchemy.ext.asyncio")
    return module is not None and isinstance(
        conn, (module.AsyncSession, module.AsyncConnection, module.async_scoped_session)
    )


def _encode(jobs: Sequence[NewJob]) -> str:
    return msgspec.json.encode(jobs).decode()


def _results(jobs: Sequence[NewJob], conflicts: Sequence[Row]) -> list[Enqueued]:
    results = [Enqueued(cast(UUID, job.id)) for job in jobs]
    for place, existing, outcome in conflicts:
        if outcome == "rejected":
            raise DuplicateJob(UUID(existing))
        results[place - 1] = Enqueued(UUID(existing), outcome)
    return results
