"""Rows of Python workers: registering one, renewing its lease, and ending it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from jobyard.store.connect.database import Connection, Pool
from jobyard.store.upkeep import Rescued, taken_back
from jobyard.values.troubles import StackAnswer


class Renewal(NamedTuple):
    to_cancel: list[int] | None
    """The claims whose jobs are to be cancelled. None means that the worker has lost its lease."""
    quiet: bool
    long_running: list[int] | None
    """The claims that will soon be old enough to count as hung."""
    stacks_wanted: list[int] | None
    peers: list[int] | None


async def register(connection: Connection, row: Mapping[str, object], deadline: float) -> None:
    """`row` has columns of the table `worker`."""
    await connection.fetch("SELECT jobyard.register_worker($1)", msgspec.json.encode(row).decode(), deadline=deadline)


async def renew_lease(
    connection: Connection,
    worker_id: int,
    *,
    state: str,
    seconds: float,
    busy: int,
    stalled_for: float,
    troubles: str | None,
    forbidden_flags: Sequence[str] | None,
    quiet: bool | None,
    listening: bool,
    first_claim: int,
    deadline: float,
) -> Renewal:
    """With `quiet` as None, the worker stays as quiet as it was."""
    [row] = await connection.fetch(
        "SELECT * FROM jobyard.renew_lease($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
        *(worker_id, state, seconds, busy, stalled_for, forbidden_flags, quiet, troubles, listening, first_claim),
        deadline=deadline,
    )
    return Renewal(*row)


async def answer_with_stacks(
    connection: Connection, worker_id: int, answers: Mapping[int, StackAnswer], deadline: float
) -> None:
    """`answers` is by claim."""
    await connection.fetch(
        """UPDATE jobyard.stack_request SET answer = given.value FROM json_each($2) given
           WHERE worker_id = $1 AND claim = given.key::bigint""",
        *(worker_id, msgspec.json.encode(answers).decode()),
        deadline=deadline,
    )


async def retire(connection: Connection | Pool, worker_id: int, troubles: str | None = None) -> None:
    """Mark the worker as stopped, and hand back the jobs that it has claimed."""
    taken_back(await connection.fetch("SELECT * FROM jobyard.retire_worker($1, $2)", worker_id, troubles))


async def bury(connection: Connection, worker_id: int | None, how: str) -> list[Rescued]:
    """Take back the jobs of a worker whose process is known to have died. `how` becomes their error."""
    return taken_back(await connection.fetch("SELECT * FROM jobyard.bury_worker($1, $2)", worker_id, how))
