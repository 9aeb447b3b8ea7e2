"""Filters and answers of the clients' lists."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Generic, TypedDict, TypeVar
from uuid import UUID

from jobyard.info import JobInfo, State, StepInfo
from jobyard.limit import Limit

T = TypeVar("T")


class Filter(TypedDict, total=False):
    """Which jobs to list or count. A job must match all that is given. None is the same as leaving a key out."""

    queue: str | None
    """The queue's name."""
    type: str | None
    """The job type's name, as it was stored."""
    group: str | None
    """The group's key, exactly."""
    tag: str | None
    """One of their tags, exactly."""
    tenant: str | None
    """Their tenant, exactly."""
    limit_key: str | None
    """The key of their limit, exactly."""
    waiting: str | None
    """What they wait for: `message`, `sleep`, `join`, or another of the console's values."""
    message: str | None
    """The name of a message that they wait for."""
    parent: UUID | str | None
    """The id of the job that made them."""
    worker: str | None
    """The name of a worker that has run them, or is running them."""
    release: str | None
    """A release under which one of their attempts ran."""
    search: str | None
    """As in the console: whole fields of the arguments or meta, as in `order=42`, or free text."""
    since: datetime | str | None
    """Enqueued then or later. For dead letters, this and `until` go by the time of the failure.

    Text is read as the CLI reads it, such as `2h`."""
    until: datetime | str | None
    """Enqueued before then."""
    completed_since: datetime | str | None
    """Completed then or later. With this or the next, the latest to complete comes first."""
    completed_until: datetime | str | None
    """Completed before then."""
    failed_since: datetime | str | None
    """An attempt failed then or later, whatever has become of the job."""
    failed_until: datetime | str | None
    """That attempt failed before then."""


@dataclass(frozen=True)
class Page(Generic[T]):
    """A part of a list."""

    items: list[T]
    """Up to `limit` of them. One that changes while the page is read is left out, so only `next` shows the end."""
    next: str | None
    """Pass it as `after` for the following page. None on the last."""


@dataclass(frozen=True, slots=True)
class QueueSummary:
    """A queue as it stood when it was read."""

    name: str
    paused: bool
    limit: Limit | None
    """What `limit_queue` or an operator has set."""
    workers: int
    """How many workers take jobs from it."""
    jobs: dict[State, int]
    """How many are in each of the five unfinished states."""
    dead_letters: int
    backlog: int
    """The due jobs that workers can clear by themselves."""
    oldest_age: timedelta
    """How long the oldest job of the backlog has been due. Zero if there is none."""


@dataclass(frozen=True, slots=True)
class StepDetail(StepInfo):
    """A step of a workflow that is a job, together with that job."""

    job: JobInfo | None
    """None once it has been deleted, or is past retention."""
