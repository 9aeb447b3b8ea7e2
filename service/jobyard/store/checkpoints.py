"""Statements about a running job's checkpoints. Each write names the worker and the claim, as an outcome does."""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

import msgspec

from jobyard.store.connect import user_transaction
from jobyard.store.connect.database import Pool
from jobyard.values.checkpoints import Earlier, Entry, Kept

_READ = """
    SELECT name, kind, number, try_again AND NOT acted_on, state, value::text, secrets::text, acted_on,
           date_part('epoch', jobyard.clock() - started_at)
    FROM jobyard.checkpoint WHERE job_id = $1"""
_WRITE = """
    SELECT place, state, value::text, secrets::text, acted_on, age, remaining
    FROM jobyard.write_checkpoints($1, $2, $3)"""
_KEEP_WITHIN = """
    SELECT CAST(jobyard.keep_within(
        CAST(CAST($1 AS text) AS bigint), CAST(CAST($2 AS text) AS bigint), CAST(CAST($3 AS text) AS integer),
        CAST(CAST($4 AS text) AS integer), CAST(CAST($5 AS text) AS json)) AS text)"""
_COMPLETED = Kept("completed")


class Fence(NamedTuple):
    """What a write in the handler's own transaction needs."""

    schema: str
    worker_id: int
    claim: int
    lease_ms: int


class Written(NamedTuple):
    """Entries go by their places, from 0."""

    kept: dict[int, Kept]
    busy: set[int]
    """To be sent again. Any entry that is in neither belongs to a job that the worker no longer holds."""


async def read(pool: Pool, job_id: UUID) -> dict[str, Earlier]:
    return {row[0]: Earlier(row[1], row[2], row[3], Kept(*row[4:])) for row in await pool.fetch(_READ, job_id)}


async def write(pool: Pool, worker_id: int, claims: Sequence[int], entries: Sequence[Entry]) -> Written:
    """Keep runs, and begin or look at waits. `claims` has one for each entry."""
    written = Written(dict.fromkeys(range(len(entries)), _COMPLETED), set())
    for place, *kept in await pool.fetch(_WRITE, worker_id, claims, _json(entries)):
        del written.kept[place - 1]
        if kept[0] == "busy":
            written.busy.add(place - 1)
        elif kept[0] != "lost":
            written.kept[place - 1] = Kept(*kept)
    return written


async def keep_within(conn: object, fence: Fence, after: int, run: Entry) -> bool:
    """Keep a run inside the user's transaction. Returns False if the worker no longer holds the job."""
    schema, *numbers = map(str, (*fence, after))
    [(kept,)] = await user_transaction.fetch(conn, schema, _KEEP_WITHIN, *numbers, msgspec.json.encode(run).decode())
    return bool(kept == "true")


async def act_on(pool: Pool, worker_id: int, claim: int, names: Sequence[str], runs: Sequence[Entry]) -> bool | None:
    """As `act_on_failures`."""
    sql = "SELECT jobyard.act_on_failures($1, $2, $3, $4)"
    acted: bool | None = await pool.value(sql, worker_id, claim, names, _json(runs))
    return acted


def _json(entries: Sequence[Entry]) -> str:
    return msgspec.json.encode(entries).decode()
