"""Enqueue statement for HTTP producers, which may choose their jobs' ids, and which a full queue may refuse."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

import msgspec

from jobyard.errors import JobyardError
from jobyard.store.batch import BaseBatch, NewWorkflow
from jobyard.store.connect.database import DEADLINE, Pool
from jobyard.store.new_job import NewJob


class Offered(BaseBatch[NewJob]):
    """A batch whose jobs have no handler here, and so come as they will be stored."""

    def _new_job(self, leaf: NewJob) -> NewJob:
        leaf.id = leaf.id or next(self._ids)
        return leaf


class Pressure(msgspec.Struct):
    """How full a bounded queue is."""

    queue: str
    depth: int
    bound: int
    warning_threshold: float


class QueueFull(JobyardError):
    def __init__(self, pressure: Pressure) -> None:
        super().__init__(
            f"Queue {pressure.queue} holds {pressure.depth:,} unfinished jobs and takes at most {pressure.bound:,}, "
            "so nothing was enqueued. Try again later."
        )
        self.pressure = pressure


class IdTaken(JobyardError):
    def __init__(self, job_id: UUID) -> None:
        super().__init__(f"There is a job {job_id} already, so nothing was enqueued. Give each job a new id.")
        self.existing_id = job_id


class Accepted(NamedTuple):
    now: datetime
    conflicts: list[tuple[int, str, str]]
    """As `Offered.results` takes them."""
    pressure: Pressure | None
    """That of the fullest queue, if any has a bound."""


async def offer(
    pool: Pool,
    jobs: Sequence[NewJob],
    given_ids: Sequence[UUID],
    workflows: Sequence[NewWorkflow] = (),
    deadline: float = DEADLINE,
) -> Accepted:
    """All or nothing. Raises `QueueFull`, or `IdTaken` if a live or finished job has one of `given_ids`."""
    counts = Counter(job.queue for job in jobs)
    [(now, conflicts, taken, refused, described)] = await pool.fetch(
        "SELECT * FROM jobyard.offer_jobs($1, $2, $3, $4, $5)",
        msgspec.json.encode(jobs).decode(),
        msgspec.json.encode(workflows).decode() if workflows else None,
        *(given_ids, list(counts), list(counts.values())),
        deadline=deadline,
    )
    pressure = described and msgspec.json.decode(described, type=Pressure)
    if refused:
        raise QueueFull(pressure)
    if taken:
        raise IdTaken(UUID(bytes=taken.bytes))
    return Accepted(now, msgspec.json.decode(conflicts) if conflicts else [], pressure)
