"""Attempts in a worker, and the lanes in which they wait for a slot."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Protocol
from uuid import UUID

from jobyard.events import Event, EventName
from jobyard.retry import Retry
from jobyard.running import Requests
from jobyard.store.checkpoints import Fence
from jobyard.store.connect.database import Row
from jobyard.store.outcomes import Outcome
from jobyard.telemetry.announcer import Announcer
from jobyard.telemetry.metrics import Series
from jobyard.values.enqueueable import Enqueueable
from jobyard.values.secret_paths import Path
from jobyard.values.storable import SecretResult
from jobyard.values.stored_options import StoredOptions, read_options
from jobyard.worker.base_attempt import BaseAttempt, LogSink, Runtime
from jobyard.worker.follow_ups import checked_follow_up
from jobyard.worker.handler import Handler
from jobyard.worker.lease import Lease
from jobyard.worker.logs.writer import LogWriter
from jobyard.workflow import Step

UNSTARTED = Outcome("unstarted")
AHEAD_SECONDS = 0.05
"""Jobs are claimed ahead of free slots only if the recent pace would start them within this many seconds."""
MOST_AHEAD = 2000
_MOST_PATHS = 200


class AttemptServices(Protocol):
    """What an attempt needs of its worker."""

    runtime: Runtime
    log_writer: LogWriter | None

    def requests_of(self, attempt: "Attempt") -> Requests: ...
    def fence_of(self, attempt: "Attempt") -> Fence: ...
    def report(self, attempt: "Attempt", progress: str) -> None: ...
    async def complete_in(self, attempt: "Attempt", conn: object, result: str | None) -> None: ...


class Attempt(BaseAttempt):
    """One claimed job, from its claim until its outcome is written. It is the `Running` behind the context."""

    services: AttemptServices
    """It is set when the attempt starts."""
    started = 0.0
    outcome: Outcome | None = None
    """None, once the attempt has ended, means that it completed."""
    result: str | None = None
    note: str | None = None
    trace_id: str | None = None
    kwargs: dict[str, Any] | None = None
    remaining_args: str | None = None
    follow_ups: "list[Step] | tuple[()]" = ()
    follow_ups_sent = 0
    completes_itself = False
    written = False
    """Whether its completion is in the database already."""

    def __init__(self, row: Row, lane: "Lane", handler: Handler, series: Series, lease: Lease, now: float) -> None:
        self.row = row
        self.lane = lane
        self.handler = handler
        self.series = series
        self.lease = lease
        self.claimed_at = now

    @property
    def claim(self) -> int:
        return int(self.row["claim"])

    @property
    def queue(self) -> str:
        return self.lane.name

    @property
    def options(self) -> StoredOptions:
        """What the call set for itself, over its job type."""
        return read_options(self.row["options"])

    @property
    def retry(self) -> Retry:
        own = self.options.get("retry")
        return Retry.from_json(own).over(self.handler.retry) if own else self.handler.retry

    @property
    def timeout(self) -> float | None:
        return self.options.get("timeout", self.handler.timeout)

    @property
    def max_attempts(self) -> int:
        return self.retry.max_attempts or 1

    @property
    def runtime(self) -> Runtime:
        return self.services.runtime

    @property
    def requests(self) -> Requests:
        return self.services.requests_of(self)

    def fence(self) -> Fence:
        return self.services.fence_of(self)

    def open_log(self) -> LogSink | None:
        writer = self.services.log_writer
        return writer.open(self) if writer else None

    def announce(self, name: EventName, announcer: Announcer) -> None:
        if name in announcer.listeners:
            row, duration = self.row, None if name == "job.started" else self.duration
            error = self.outcome.error if self.outcome else None
            job_id = UUID(bytes=row["id"].bytes)
            announcer.announce(
                Event(name, job_id, row["type"], self.queue, row["attempt"], duration, error, row["schedule"])
            )

    def undeclared_in(self, result: str | None) -> list[Path]:
        """The paths to a result's secrets that the database may not know yet."""
        known = self.handler.secrets
        if not isinstance(result, SecretResult) or ("result",) in known:
            return []
        paths = list(result.paths.difference(known))
        # So many come only from keys that are data, which would never end.
        return [("result",)] if paths and len(paths) + len(known) > _MOST_PATHS else paths

    def report(self, progress: str) -> None:
        self.services.report(self, progress)

    def follow_up(self, item: Enqueueable) -> None:
        step = checked_follow_up(item)
        if not self.follow_ups:
            self.follow_ups, self.unusual = [], True
        self.follow_ups.append(step)

    async def _complete_in(self, conn: object, result: str | None) -> None:
        self.unusual = True
        await self.services.complete_in(self, conn, result)


class Lane:
    """One queue, as one worker serves it."""

    def __init__(self, name: str, limit: int) -> None:
        self.name = name
        self.limit = limit
        self.ready: deque[Attempt] = deque()
        """Claimed, and not yet started."""
        self.busy = 0
        """Slots that run a job of this queue, or are reserved for one."""
        self.reserved = 0
        """Slots that wait for the claimer to fill them."""
        self.has_work = True
        """Whether the database is thought to hold more."""
        self.refill_at = -1
        """The claimer wants to know when `ready` is down to this length."""
        self.first_handed_back = 0
        """The claim number of the first job that was handed back since the last claim, or 0."""
        self.last_served = 0.0
        self.finished = 0
        self.finished_during_claim = 0
        """During the last one. About as many will leave `ready` while the next is under way."""
        self.mean_duration = 0.0
        self._finished_by: deque[tuple[float, int]] = deque()

    def worth_claiming_ahead(self, now: float) -> int:
        marks = self._finished_by
        marks.append((now, self.finished))
        while marks[0][0] < now - AHEAD_SECONDS:
            marks.popleft()
        # Slow jobs that began together also end together, so the count alone would overrate their pace.
        by_duration = self.limit * AHEAD_SECONDS / max(self.mean_duration, 1e-9)
        return int(min(self.finished - marks[0][1], by_duration, MOST_AHEAD))

    def take_ready(self, claimed_before: float = float("inf")) -> Iterator[Attempt]:
        """Remove unstarted jobs. It is safe from another thread."""
        with suppress(IndexError):
            while self.ready[0].claimed_at < claimed_before:
                attempt = self.ready.popleft()
                attempt.outcome = UNSTARTED
                self.first_handed_back = self.first_handed_back or attempt.claim
                yield attempt
