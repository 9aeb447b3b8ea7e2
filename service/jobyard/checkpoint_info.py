"""Read-only records of checkpoints and messages, as clients return them."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

WAIT_NAMES = {"message": "waiting for a message", "sleep": "sleeping", "join": "waiting for a join"}
"""The values of `waits_for` that a handler's own wait gives a job, each as people read it."""


@dataclass(frozen=True, slots=True)
class Sent:
    """What became of a message."""

    job_id: UUID
    """The job that has it."""
    repeated: bool = False
    """Whether the job had a message with this idempotency key already, and so got no other."""


@dataclass(frozen=True, slots=True)
class CheckpointInfo:
    """A checkpoint of a job, as it stood when it was read."""

    number: int
    """From 1. A run gets its number when it ends, and a wait when it begins. Two side by side may share one."""
    name: str
    kind: Literal["run", "sleep", "receive", "join"]
    """The method of the context that made it."""
    state: Literal["waiting", "completed", "timed_out", "failed"]
    """A wait that the handler never came back to stays `waiting`, even after the job has finished."""
    acted_on: bool
    """Whether the handler has gone on from this timeout or failure, so that a retry meets it again."""
    started_at: datetime
    finished_at: datetime | None
    until: datetime | None
    """When a sleep ends, or a receive times out."""
    message: str | None
    """The name of the message that a receive takes."""
    workflow_id: UUID | None
    """What a join waits for."""
    value: Any = field(repr=False)
    """The result or the message, as plain JSON data. For a failure, an object with its `message`."""
