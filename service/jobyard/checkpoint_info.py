"""Read-only records of checkpoints and messages, as clients return them."""

from dataclasses import dataclass
from uuid import UUID


@dataclass(frozen=True, slots=True)
class Sent:
    """What became of a message."""

    job_id: UUID
    """The job that has it."""
    repeated: bool = False
    """Whether the job had a message with this idempotency key already, and so got no other."""
