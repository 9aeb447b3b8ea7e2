"""One claimed job, from its claim until its outcome is written."""

import asyncio
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import msgspec

from jobyard.info import Failure
from jobyard.retry import Retry
from jobyard.store.database import Row
from jobyard.telemetry.metrics import Series
from jobyard.worker.handler import Handler
from jobyard.worker.lease import Lease

if TYPE_CHECKING:
    from jobyard.worker.slots import Lane

Stop: TypeAlias = Literal["timed_out", "cancelled", "interrupted"]


@dataclass(slots=True)
class Outcome:
    """How an attempt ended, other than by completing. Mirrors the SQL type of that name."""

    outcome: Literal["failed", "timed_out", "snoozed", "interrupted", "cancelled", "unstarted"]
    delay: float | None = None
    reason: str | None = None
    error: Failure | None = None
    max_attempts: int | None = None


UNSTARTED = Outcome("unstarted")


class Attempt:
    # Class-level defaults, because most attempts never set these and each assignment costs.
    started = 0.0
    duration = 0.0
    task: "asyncio.Task[None] | None" = None
    awaiting = False
    """Whether the handler is a coroutine that is under way, and so can be cancelled."""
    stop: Stop | None = None
    stop_noticed = False
    outcome: Outcome | None = None
    """None, once the attempt has ended, means that it completed."""
    result: str | None = None
    note: str | None = None
    trace_id: str | None = None
    kwargs: dict[str, Any] | None = None
    done_items: tuple[object, ...] = ()
    remaining_args: str | None = None

    def __init__(self, row: Row, lane: "Lane", handler: Handler, series: Series, lease: Lease, now: float) -> None:
        self.row = row
        self.lane = lane
        self.handler = handler
        self.series = series
        self.lease = lease
        self.claimed = now

    @property
    def claim(self) -> int:
        return int(self.row["claim"])

    @property
    def queue(self) -> str:
        return self.lane.name

    @property
    def options(self) -> dict[str, Any]:
        """What the call set for itself, over its job type."""
        return msgspec.json.decode(self.row["options"] or "{}", type=dict[str, Any])

    @property
    def retry(self) -> Retry:
        own = self.options.get("retry")
        return Retry.from_json(own).over(self.handler.retry) if own else self.handler.retry

    @property
    def timeout(self) -> float | None:
        timeout: float | None = self.options.get("timeout", self.handler.timeout)
        return timeout

    @property
    def max_attempts(self) -> int:
        return self.retry.max_attempts or 1

    def interrupt(self, why: Stop) -> None:
        """Tell the handler to stop. The first reason stands."""
        if self.stop is None:
            self.stop = why
            if self.awaiting and self.task:
                self.stop_noticed = True
                self.task.cancel()

    def notice_stop(self) -> bool:
        if self.stop is not None:
            self.stop_noticed = True
        return self.stop_noticed

    def mark_done(self, items: tuple[object, ...]) -> None:
        self.done_items += items

    def __str__(self) -> str:
        return f"{self.row['type']} {self.row['id']}"
