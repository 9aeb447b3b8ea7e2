"""Base class of every background loop."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from time import monotonic

from jobyard.concurrency.chore import Chore
from jobyard.errors import DatabaseError, DatabaseUnavailable
from jobyard.values.durations import format_duration

log = logging.getLogger("jobyard")

reached_database = ContextVar("reached_database", default=False)
"""A connection sets it, in its caller's task, when a statement succeeds."""

_FIRST_BACKOFF = 0.05
_LONGEST_BACKOFF = 0.5


class Loop:
    """Calls `step` for ever. No error ends it: it backs off and tries again."""

    name: str
    chores: Sequence[Chore] = ()
    extra_patience = 0.0
    """Seconds that a step may take, beyond what is usual, before the loop counts as stuck."""

    def __init__(self) -> None:
        self.stretch: Callable[[float], float] = lambda rest: rest
        """It can lengthen the rest that a step asks for, while others do the same work. A wake still ends it."""
        self.error: Exception | None = None
        """Why the last step failed, if it did."""
        self.working_at = monotonic()
        """When a step last succeeded, or met an outage. While it rests, when the rest will end."""
        self._failed_from = self._failed_at = 0.0
        self._logged: type[Exception] | None = None
        self._woken = False
        self._sleep: asyncio.Future[None] | None = None
        self._alarm: asyncio.TimerHandle | None = None

    @property
    def problem(self) -> str | None:
        error = self.error
        return None if error is None else str(error) or type(error).__name__

    @property
    def failing(self) -> bool:
        return self.error is not None or any(chore.failing for chore in self.chores)

    def refusals(self, lasting: float, after: float = 0.0) -> Iterator[tuple[str | None, Exception]]:
        """What the database has refused for so many seconds, and once more `after` then. It is safe from any thread."""
        own = [(None, self.error, monotonic() - self._failed_from)] if self._failed_at > after else []
        of_chores = [(chore.what, chore.error, chore.failing_for) for chore in self.chores if chore.failed_after(after)]
        for what, error, seconds in (*own, *of_chores):
            if seconds >= lasting and isinstance(error, DatabaseError) and not isinstance(error, DatabaseUnavailable):
                yield what, error

    async def step(self) -> float:
        """Do one round of work, and return how many seconds to rest unless woken."""
        raise NotImplementedError

    def wake(self) -> None:
        """Run another step soon, even if one is under way."""
        self._woken = True
        if self._sleep is not None and not self._sleep.done():
            self._sleep.set_result(None)

    def wake_within(self, seconds: float) -> None:
        """Run another step in so many seconds, unless one begins sooner."""
        loop = asyncio.get_running_loop()
        if not seconds:
            self.wake()
        elif self._alarm is None or self._alarm.when() > loop.time() + seconds:
            self._clear_alarm()
            self._alarm = loop.call_later(seconds, self.wake)

    async def run(self) -> None:
        backoff = _FIRST_BACKOFF
        while True:
            self._woken = False
            self._clear_alarm()
            reached_database.set(False)
            try:
                rest = await self.step()
            except Exception as error:
                self._note_failure(error)
                await asyncio.sleep(backoff)
                backoff = min(backoff * 2, _LONGEST_BACKOFF)
                continue
            # A step that had nothing to send says nothing about the database.
            if self._logged and (reached_database.get() or not issubclass(self._logged, DatabaseError)):
                self._logged = None
                log.info("The %s is working again.", self.name)
            self.error, self.working_at, backoff = None, monotonic(), _FIRST_BACKOFF
            if rest > 0 and not self._woken:
                await self._rest(self.stretch(rest))
            else:
                await asyncio.sleep(0)

    async def _rest(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        self._sleep = loop.create_future()
        timer = loop.call_later(seconds, self.wake)
        self.working_at = monotonic() + seconds
        try:
            await self._sleep
        finally:
            timer.cancel()
            self._sleep, self.working_at = None, monotonic()

    def _clear_alarm(self) -> None:
        if self._alarm:
            self._alarm.cancel()
            self._alarm = None

    def _note_failure(self, error: Exception) -> None:
        if isinstance(error, DatabaseUnavailable):
            self.working_at = monotonic()
        if type(error) is not type(self.error):
            self._failed_from = monotonic()
        self._failed_at = monotonic()
        if self.problem is None and type(error) is not self._logged:
            self._logged = type(error)
            ours = not isinstance(error, DatabaseError)
            log.warning("The %s failed, and will keep trying. %s", self.name, error, exc_info=ours)
        self.error = error.with_traceback(None)


def why_stuck(loops: Iterable[Loop], patience: float) -> str | None:
    """Names a loop that has made no progress for so many seconds. One that waits out an outage has made some.

    The error is left to the log: it names the database's host and user, and a probe is open to anybody.
    """
    for loop in loops:
        if (idle := monotonic() - loop.working_at) > patience + loop.extra_patience:
            return f"the {loop.name} has made no progress for {format_duration(idle)}"
        for chore in loop.chores:
            if (failing := chore.failing_for) > patience:
                return f"the {loop.name} has failed to {chore.what} for {format_duration(failing)}"
    return None


async def until(condition: Callable[[], bool], seconds: float = float("inf"), gap: float = 0.01) -> None:
    """Wait until the condition holds, or for so many seconds at most."""
    deadline = monotonic() + seconds
    while not condition() and monotonic() < deadline:
        await asyncio.sleep(gap)
