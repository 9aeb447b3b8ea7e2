"""Slots: they decide which claimed job runs next. Nothing here touches the database."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from time import monotonic

from jobyard.store.outcomes import Outcome
from jobyard.worker.attempt import Attempt, Lane
from jobyard.worker.base_attempt import Stop
from jobyard.worker.executor import Executor


class Slots:
    """Shares the worker's concurrency among its queues: a free slot goes to the one that has fewest."""

    def __init__(
        self,
        total: int,
        limits: Mapping[str, int],
        executor: Executor,
        *,
        on_outcome: Callable[[Attempt], None],
        on_need_jobs: Callable[[], None],
    ) -> None:
        self.lanes = {name: Lane(name, limit) for name, limit in limits.items()}
        self.running: set[Attempt] = set()
        self.suspect: Attempt | None = None
        """A job that has been through several crashes. Nothing else starts until it has run, alone."""
        self.total = self._free = total
        self._only_lane = len(self.lanes) == 1
        self._executor = executor
        self._on_outcome = on_outcome
        self._on_need_jobs = on_need_jobs

    def dispatch(self) -> None:
        """Give out the free slots: to a ready job if the queue has one, else as a reservation."""
        while self._free and self.suspect is None:
            wanting = [lane for lane in self.lanes.values() if lane.busy < lane.limit and (lane.ready or lane.has_work)]
            if not wanting:
                return
            # Of equals, the one that was served longest ago, so that a single slot still serves every queue.
            lane = min(wanting, key=lambda lane: (lane.busy, lane.last_served))
            lane.last_served = monotonic()
            try:
                attempt = lane.ready.popleft()
            except IndexError:
                count = min(self._free, lane.limit - lane.busy) if len(wanting) == 1 else 1
                self._occupy(lane, count)
                lane.reserved += count
                self._on_need_jobs()
            else:
                self._start(attempt)

    def fill(self, lane: Lane, attempts: list[Attempt]) -> None:
        """Take a claim's jobs. They get the slots that were reserved, and any left over are free again."""
        lane.ready.extend(attempts)
        reserved, lane.reserved = lane.reserved, 0
        self._occupy(lane, -reserved)
        with suppress(IndexError):
            for _ in range(reserved):
                self._start(lane.ready.popleft())
        self.dispatch()

    def isolate(self, suspect: Attempt) -> None:
        self.suspect = suspect
        self.hand_back()
        for lane in self.lanes.values():
            self.fill(lane, [])

    def start_suspect(self) -> None:
        if self.suspect and not self.running:
            self._start(self.suspect)

    def hand_back(self, only: Lane | None = None, claimed_before: float = float("inf")) -> None:
        """Return unstarted jobs to their queue, for whichever worker is free first."""
        for lane in [only] if only else self.lanes.values():
            for attempt in lane.take_ready(claimed_before):
                self._on_outcome(attempt)

    def give_up(self, only: Lane | None = None) -> None:
        """Hand back all that has not started, a suspect included."""
        self.hand_back(only)
        if self.suspect and only in (None, self.suspect.lane):
            self.hand_back_suspect()

    def hand_back_suspect(self, delay: float | None = None) -> None:
        if self.suspect and self.suspect not in self.running:
            suspect, self.suspect = self.suspect, None
            suspect.outcome = Outcome("unstarted", delay=delay)
            self._on_outcome(suspect)

    def claimed(self) -> Iterator[Attempt]:
        """Every job that is running or is waiting to."""
        yield from list(self.running)
        for lane in self.lanes.values():
            yield from list(lane.ready)
        if self.suspect:
            yield self.suspect

    def interrupt(self, why: Stop, chosen: Callable[[Attempt], bool]) -> None:
        for attempt in self.claimed():
            if chosen(attempt):
                attempt.interrupt(why)

    def _occupy(self, lane: Lane, count: int) -> None:
        lane.busy += count
        self._free -= count

    def _start(self, attempt: Attempt) -> None:
        attempt.lane.busy += 1
        self._free -= 1
        self.running.add(attempt)
        self._executor.start(attempt, self._ended)

    def _ended(self, attempt: Attempt) -> None:
        lane = attempt.lane
        lane.finished += 1
        lane.mean_duration += (attempt.duration - lane.mean_duration) * 0.05
        self.running.discard(attempt)
        attempt.task = attempt.kwargs = None
        self._on_outcome(attempt)

        lane.busy -= 1
        self._free += 1
        if self._only_lane and lane.ready:
            try:  # noqa: SIM105, because `suppress` would cost each job three calls
                self._start(lane.ready.popleft())
            except IndexError:
                pass
        else:
            if attempt is self.suspect:
                self.suspect = None
            self.dispatch()
        if len(lane.ready) <= lane.refill_at:
            lane.refill_at = -1
            self._on_need_jobs()
