"""What a handler is given, and what it may raise to steer its job."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, Protocol
from uuid import UUID

import msgspec

from jobyard import checks
from jobyard.errors import InvalidInput


class Snooze(Exception):
    """Raise it to run the job again after `delay`. It spends no attempt, and keeps a group's turn."""

    def __init__(self, delay: timedelta) -> None:
        super().__init__(delay)
        self.delay = checks.duration(delay, "Snooze's delay")


class Discard(Exception):
    """Raise it to give the job up. It becomes a dead letter at once, with the reason as its error."""

    def __init__(self, reason: str = "The handler gave the job up.") -> None:
        super().__init__(reason)
        self.reason = reason


class Running(Protocol):
    """The worker's side of a context."""

    @property
    def row(self) -> Mapping[str, Any]: ...
    @property
    def queue(self) -> str: ...
    @property
    def max_attempts(self) -> int: ...
    def notice_stop(self) -> bool: ...
    def mark_done(self, items: tuple[object, ...]) -> None: ...


class Context:
    """One attempt at one job. It is safe to use from the thread in which a sync handler runs."""

    __slots__ = ("_running",)

    def __init__(self, running: Running) -> None:
        self._running = running

    @property
    def job_id(self) -> UUID:
        """The same in every attempt, which makes it a good idempotency key."""
        return UUID(bytes=self._running.row["id"].bytes)

    @property
    def type(self) -> str:
        return str(self._running.row["type"])

    @property
    def queue(self) -> str:
        return self._running.queue

    @property
    def group(self) -> str | None:
        group: str | None = self._running.row["group_key"]
        return group

    @property
    def attempt(self) -> int:
        """Counted from 1."""
        return int(self._running.row["attempt"])

    @property
    def max_attempts(self) -> int:
        return self._running.max_attempts

    @property
    def run_at(self) -> datetime:
        """When this attempt was due."""
        due: datetime = self._running.row["run_at"]
        return due

    @property
    def schedule(self) -> str | None:
        """The name of the schedule that made the job, if one did."""
        name: str | None = self._running.row["schedule"]
        return name

    @property
    def intended_at(self) -> datetime | None:
        """For a schedule's job, the tick that it is for, in UTC. It is the same however late the attempt."""
        tick = msgspec.json.decode(self._running.row["options"] or "{}").get("intended_at")
        return datetime.fromisoformat(tick).astimezone(UTC) if tick else None

    @property
    def meta(self) -> dict[str, Any]:
        return msgspec.json.decode(self._running.row["meta"] or "{}", type=dict[str, Any])

    @property
    def cancelled(self) -> bool:
        """Whether the handler should stop: for a cancel, a timeout, a shutdown or a lost lease.

        Async handlers also get `asyncio.CancelledError`. A thread cannot be interrupted, so a long sync
        handler checks this between steps. Once it has read True, returning means "I stopped early".
        """
        return self._running.notice_stop()

    def mark_done(self, *items: object) -> None:
        """Leave these items of an appended list out of any later attempt. It is saved when this one ends."""
        if "items" not in msgspec.json.decode(self._running.row["options"] or "{}"):
            raise InvalidInput("mark_done applies only to a job enqueued with Unique(on_conflict='append').")
        self._running.mark_done(items)

    def __repr__(self) -> str:
        return f"<Context {self.type} {self.job_id} attempt {self.attempt}>"
