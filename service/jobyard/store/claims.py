"""Claims of Python workers: finding work, claiming it, and the statements about a claimed job."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from operator import itemgetter
from typing import NamedTuple, TypeAlias
from uuid import UUID

from jobyard.store.connect.database import Connection, Pool, Row
from jobyard.store.turns import Turns

Bounds: TypeAlias = tuple[int, datetime | None, int, int]
"""Where a claim looks: after this priority, due time and `seq`, and only above the last number as a priority."""
Floors: TypeAlias = Sequence[datetime | None]

_CLAIM = "SELECT * FROM jobyard.claim_jobs($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)"


class Sighting(NamedTuple):
    """What a look at a queue has found. See `find_work.sql`."""

    queue: str
    wait: float | None
    priority: int | None
    run_at: datetime | None
    seq: int | None
    keyed: bool | None
    listed: int
    passed: int
    looked_at: datetime


async def find_work(
    connection: Connection,
    queues: Sequence[str],
    types: Sequence[str],
    forbidden_flags: Sequence[str] | None,
    floors: Floors = (),
    at_every_priority: Sequence[str] = (),
) -> list[Sighting]:
    """One for each queue that is not paused."""
    sql = "SELECT * FROM jobyard.find_work($1, $2, $3, $4, $5)"
    rows = await connection.fetch(sql, queues, types, forbidden_flags, floors, at_every_priority)
    return [Sighting(*row) for row in rows]


async def call_peers(
    connection: Connection,
    worker_id: int,
    queue: str,
    types: Sequence[str],
    forbidden_flags: Sequence[str] | None,
    *,
    since: datetime | None,
    reach: int,
) -> bool:
    """Returns False, and calls nobody, if no job waits that the worker could take."""
    sql = "SELECT jobyard.call_peers($1, $2, $3, $4, $5, $6)"
    [(called,)] = await connection.fetch(sql, worker_id, queue, types, forbidden_flags, since, reach)
    return bool(called)


async def claim(
    connection: Connection,
    worker_id: int,
    *,
    first_claim: int,
    queue: str,
    types: Sequence[str],
    no_restart_types: Sequence[str],
    forbidden_flags: Sequence[str] | None,
    free: int,
    most: int,
    bounds: Bounds,
    turns: Turns,
) -> tuple[list[Row], bool]:
    """Claim up to `most` jobs, `free` of them for free slots. The rows come in the order of their claims.

    Also returns whether limits refused some jobs. Others may then be left, however few rows came.
    """
    rows = await connection.fetch(
        _CLAIM,
        *(worker_id, first_claim, queue, types, no_restart_types, forbidden_flags, free, most),
        *(*bounds, turns.places, turns.marks),
    )
    if set_aside := bool(rows) and rows[0][0] is None:
        del rows[0]
    rows.sort(key=itemgetter(0))
    return rows, set_aside


async def hand_back_unknown(
    connection: Connection, worker_id: int, known: Sequence[int], next_claim: int, most: int
) -> int:
    """Hand back the jobs whose claims committed though the worker never got the reply. Returns how many."""
    sql = "SELECT jobyard.hand_back_unknown($1, $2, $3, $4)"
    [(count,)] = await connection.fetch(sql, worker_id, known, next_claim, most)
    return int(count)


async def still_claimed(pool: Pool, worker_id: int, claim: int) -> bool:
    """It waits for any open transaction that has completed the job."""
    sql = "SELECT true FROM jobyard.live_job WHERE worker_id = $1 AND claim = $2 FOR SHARE"
    return bool(await pool.value(sql, worker_id, claim))


async def may_restart(pool: Pool, worker_id: int, claim: int) -> bool:
    """The job's `restart_after_crash`. It is looked up after a crash, so that no claim has to carry it."""
    sql = "SELECT FROM jobyard.live_job WHERE worker_id = $1 AND claim = $2 AND NOT restart_after_crash"
    return not await pool.fetch(sql, worker_id, claim)


async def save_state(pool: Pool, worker_id: int, claim: int, state: str) -> bool:
    """Returns False if the worker no longer has the claim."""
    return bool(await pool.value("SELECT jobyard.save_state($1, $2, $3)", worker_id, claim, state))


async def report_progress(pool: Pool, worker_id: int, progress: Mapping[int, str]) -> list[int]:
    """`progress` has JSON text for each claim. Returns the claims whose rows were busy, and got none."""
    entries = ",".join(f'"{claim}":{text}' for claim, text in progress.items())
    return list(await pool.value("SELECT jobyard.report_progress($1, $2)", worker_id, f"{{{entries}}}"))


async def parent_results(pool: Pool, workflow_id: UUID, step: int) -> tuple[str, str | None]:
    """A JSON list, and JSON from which `job_secrets.learn_parents` can tell the secrets in it."""
    sql = """SELECT jobyard.parent_results($1, $2), json_build_object(
        'paths', jobyard.parent_secret_paths($1, $2), 'earlier', jobyard.earlier_steps($1, $2))"""
    [(results, origins)] = await pool.fetch(sql, workflow_id, step)
    return results, origins
