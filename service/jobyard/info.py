"""Read-only records of jobs, attempts and workflows, as clients return them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, TypeAlias, get_args
from uuid import UUID

import msgspec

State: TypeAlias = Literal[
    "scheduled", "available", "pending", "active", "retryable", "completed", "cancelled", "discarded"
]
"""Where a job stands. The first five are unfinished."""
STATES: tuple[State, ...] = get_args(State)
UNFINISHED = STATES[:5]
StepState: TypeAlias = Literal["waiting", "running", "failed", "completed", "cancelled", "skipped"]
"""Where a step of a workflow stands."""
_NAMES = {"available": "ready", "active": "running", "retryable": "backing off"}


def state_name(state: str) -> str:
    """What people read. Programs get the state itself, which is the Open Job Spec's word."""
    return _NAMES.get(state, state)


@dataclass(frozen=True, slots=True)
class Enqueued:
    """What became of a request to enqueue."""

    id: UUID
    """The job or workflow that will do the work: the new one, or the one that it met."""
    outcome: Literal["inserted", "duplicate", "replaced", "appended"] = "inserted"

    @property
    def duplicate(self) -> bool:
        """Whether the request met an existing job, and so added none."""
        return self.outcome != "inserted"


@dataclass(frozen=True, slots=True)
class Failure:
    """An error as it was recorded, with secrets masked."""

    type: str
    """The name of the exception's class."""
    message: str = ""
    traceback: str | None = None


@dataclass(frozen=True, slots=True)
class Progress:
    """What a handler last gave to `Context.progress`."""

    fraction: float
    """From 0 to 1."""
    message: str | None = None


@dataclass(frozen=True, slots=True)
class Attempt:
    """One run of a job's handler that has ended."""

    attempt: int
    """Counted from 1. A run that waited, or was snoozed, interrupted or crashed, gives its number to the next."""
    outcome: Literal["completed", "failed", "timed_out", "snoozed", "waited", "interrupted", "cancelled", "crashed"]
    """Of several runs in a row that ended in a wait, only the last is listed."""
    started_at: datetime
    finished_at: datetime
    worker: str | None = None
    """The name of the worker that ran it."""
    max_attempts: int | None = None
    error: Failure | None = None
    trace_id: str | None = None
    release: str | None = None
    """The version of your code that its worker ran, if the worker had one."""
    snooze_reason: str | None = None
    """What the handler gave to `Snooze`, with secrets masked."""


@dataclass(frozen=True, slots=True)
class LogLine:
    """One call of `logging` by a handler, with secrets masked."""

    number: int
    """Counted from 1 in each attempt."""
    at: datetime
    """By the worker's clock."""
    level: str
    """Such as `info` or `error`."""
    logger: str
    text: str
    """The message, then any `extra` fields and traceback. It may hold line ends and control characters."""
    left_out: int
    """How many lines just before it were not kept."""


@dataclass(frozen=True, slots=True)
class AttemptLog:
    """What one run of a job's handler has logged."""

    attempt: int
    """As in `Attempt`, so several may have the same."""
    outcome: str | None
    """As in `Attempt`. None while it runs, and `ended` if it was too many attempts ago to tell."""
    claimed_at: datetime
    """When a worker took the job for it."""
    lines: tuple[LogLine, ...] = field(repr=False)


@dataclass(frozen=True, slots=True)
class JobInfo:
    """A job as it stood when it was read. Its `repr` leaves out whatever may hold a secret."""

    id: UUID
    type: str
    queue: str
    state: State
    dead_letter: bool
    """Whether it failed for good, and waits to be retried or deleted."""
    reason: str | None
    """For a discarded job, why: `exhausted`, `not_retryable`, `discarded`, `bad_arguments`, `expired`,
    `overtaken`, `stranded`, `crashed` or `keeps_crashing`. For a cancelled step of a workflow, `skipped` or
    `workflow_cancelled` if nobody cancelled the job itself. `replaced` if a unique job took its place.
    For a completed job, why its result was not kept."""
    waits_for: str | None
    """What a pending job waits for, such as `message`, `sleep`, `join` or `workflow`. None for its group."""
    priority: int
    attempt: int
    """How many attempts it has used, the running one included."""
    crashes: int
    """How many workers in a row died after they had claimed it."""
    tenant: str | None
    group: str | None
    schedule: str | None
    """The name of the schedule that made it, if one did."""
    workflow_id: UUID | None
    flags: tuple[str, ...]
    release: str | None
    """The version of your code that made its latest attempt."""
    tags: tuple[str, ...]
    parent_id: UUID | None
    """The job whose handler enqueued it, or asked for it as a follow-up."""
    progress: Progress | None
    """What its latest attempt last reported."""
    created_at: datetime
    run_at: datetime
    """When it is or was due."""
    expires_at: datetime | None
    started_at: datetime | None
    """When the running or the successful attempt began."""
    finished_at: datetime | None
    changed_at: datetime = field(repr=False)
    """When it finished, or else last ended an attempt, or else was enqueued."""
    cancel_requested_at: datetime | None
    """When somebody asked to cancel it while it was running."""
    attempts: tuple[Attempt, ...] = field(repr=False)
    """Oldest first. Past 100, the first and the latest are kept."""
    args: Any = field(repr=False)
    """Plain JSON data, by name. From an HTTP producer it may be a list."""
    meta: dict[str, Any] = field(repr=False)
    result: Any = field(repr=False)
    """What it returned, as plain JSON data. None until it has completed."""

    @property
    def errors(self) -> list[Failure]:
        """The errors of its attempts, oldest first."""
        return [attempt.error for attempt in self.attempts if attempt.error]

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> "JobInfo":
        """Read a row of the view `any_job`."""
        attempts = msgspec.json.decode(row["attempts"] or "[]", type=list[Attempt])
        if row["state"] == "completed":
            times = row["started_at"], row["finished_at"]
            known = {name: row[name] for name in ("worker", "trace_id", "release")}
            attempts.append(Attempt(row["attempt"], "completed", *times, **known))
        return cls(
            **{name: row[name] for name in _COPIED},
            id=UUID(bytes=row["id"].bytes),
            group=row["group_key"],
            workflow_id=row["workflow_id"] and UUID(bytes=row["workflow_id"].bytes),
            flags=tuple(row["flags"] or ()),
            tags=tuple(row["tags"] or ()),
            parent_id=row["parent_id"] and UUID(bytes=row["parent_id"].bytes),
            progress=row["progress"] and msgspec.json.decode(row["progress"], type=Progress),
            attempts=tuple(attempts),
            args=msgspec.json.decode(row["args"]),
            meta=msgspec.json.decode(row["meta"] or "{}"),
            result=msgspec.json.decode(row["result"] or "null"),
        )


_COPIED = JobInfo.__dataclass_fields__.keys() - {
    "id",
    "group",
    "workflow_id",
    "flags",
    "tags",
    "parent_id",
    "progress",
    "attempts",
    "args",
    "meta",
    "result",
}


@dataclass(frozen=True, slots=True)
class StepInfo:
    """A job of a workflow, or a chain, parallel step or batch that holds others."""

    step: int
    """Counted from 0, each step before those inside it."""
    parent: int | None
    """The `step` that holds it. None for the outermost."""
    kind: Literal["job", "chain", "parallel", "batch"]
    callback: Literal["on_success", "on_failure", "on_complete"] | None
    """Which callback of a batch it is, if it is one."""
    state: StepState
    """`running` means released: its job may still be waiting for a worker."""
    job_id: UUID | None
    type: str | None
    queue: str | None


@dataclass(frozen=True, slots=True)
class WorkflowInfo:
    """A workflow as it stood when it was read."""

    id: UUID
    name: str | None
    state: Literal["running", "failed", "completed", "cancelled"]
    """`failed` means that nothing can go on until a dead letter is retried or deleted."""
    created_at: datetime
    finished_at: datetime | None
    steps: tuple[StepInfo, ...] = field(repr=False)
    """All of them, each before those inside it."""
    result: Any = field(repr=False)
    """Once it has completed: a chain's last result, or the list of a parallel step's or a batch's."""
