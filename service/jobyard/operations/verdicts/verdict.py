"""The verdict: one finding about health."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal
from uuid import UUID

from jobyard.operations.criteria import DeadCriteria, JobCriteria

# Within a level: what nothing will mend by itself comes before what may pass, or was asked for.
CAUSES = (
    "locked",
    "no_worker",
    "quiet",
    "unknown_type",
    "refused",
    "uncounted",
    "type_failing",
    "type_slower",
    "type_snoozing",
    "arrivals_rose",
    "arrivals_stopped",
    "growing",
    "failing",
    "stalled",
    "overdue",
    "hung",
    "workflows",
    "schedules",
    "breaker",
    "key_limit",
    "tenant_limit",
    "tenant_behind",
    "flagged",
    "held_up",
    "slow",
    "lost",
    "vacuum",
    "dead_letters",
    "paused",
    "tenant_paused",
    "key_paused",
)


@dataclass(frozen=True)
class Counted:
    """Words that give a count, and the jobs that were counted."""

    words: str
    jobs: JobCriteria | DeadCriteria

    def __str__(self) -> str:
        return self.words


@dataclass(frozen=True)
class Verdict:
    level: Literal["critical", "warning"]
    """Critical: some work will not go on until somebody acts, and nobody asked for that."""
    cause: str
    headline: str
    parts: Sequence[str | Counted]
    """Together they are the `detail`."""
    queue: str | None = None
    type: str | None = None
    subject: str | None = None
    """What else it is about, such as a worker or a key. It lasts as long as the trouble."""
    job: UUID | None = None
    """The one job that shows the trouble best."""
    once_resumed: Sequence["Verdict"] = ()
    """For a paused queue, why its workers would still not take its jobs."""

    @property
    def detail(self) -> str:
        return "".join(map(str, self.parts))

    @property
    def scope(self) -> str | None:
        """`tenant` or `key`, if it is about those."""
        about = "key" if self.cause == "breaker" else self.cause.partition("_")[0]
        return about if about in ("tenant", "key") else None

    @property
    def counts(self) -> list[Counted]:
        return [part for part in self.parts if isinstance(part, Counted)]
