"""Events that a worker sends to its listeners."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeAlias, get_args
from uuid import UUID

from jobyard.info import Failure

EventName: TypeAlias = Literal[
    "worker.starting",
    "worker.started",
    "worker.lost_lease",
    "worker.stopping",
    "worker.stopped",
    "job.started",
    "job.completed",
    "job.retrying",
    "job.failed",
    "job.snoozed",
    "job.waiting",
    "job.cancelled",
    "job.interrupted",
    "job.rescued",
    "schedule.fired",
    "schedule.missed",
    "schedule.broken",
]
EVENT_NAMES: tuple[EventName, ...] = get_args(EventName)


@dataclass(frozen=True, slots=True)
class Event:
    """Something that happened in this worker. Fields that do not apply are None.

    An attempt's ending is told once the database has accepted it. `job.failed` means failed for good.
    """

    name: EventName
    job_id: UUID | None = None
    type: str | None = None
    queue: str | None = None
    attempt: int | None = None
    duration: float | None = None
    """In seconds."""
    error: Failure | None = None
    schedule: str | None = None
    intended_at: datetime | None = None
    """The tick that a schedule fired for."""
    missed: int | None = None
    """How many ticks a schedule missed."""
