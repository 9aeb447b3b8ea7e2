"""Completer: the loop that writes outcomes, in batches of whatever has gathered since the last write."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from time import monotonic

import msgspec

from jobyard.concurrency.chore import RETRY_AFTER, BatchSize
from jobyard.concurrency.loop import Loop
from jobyard.errors import DatabaseUnavailable
from jobyard.store import outcomes
from jobyard.store.connect.database import Connection
from jobyard.telemetry.announcer import Announcer
from jobyard.values.stored_options import may_have_limit
from jobyard.worker.attempt import Attempt
from jobyard.worker.outcome import log_unfit, report_failure
from jobyard.worker.refusal import Refusal

log = logging.getLogger("jobyard")

_MOST_COMPLETIONS = 2000
_MOST_OTHERS = 500
_MOST_RESULT_BYTES = 16 * 1024 * 1024
_WORTH_HALVING = 64
_BEHIND_AT = 5000
_GATHER_FOR = 0.01
_MOST_REFUSED_IN_A_ROW = 10


class Completer(Loop):
    """A write that fails is repeated until it lands. The handler is not run again for it.

    A refused batch is halved until one outcome is left. That is set aside, so that the others can go on.
    """

    name = "completer"

    def __init__(self, connection: Connection, announcer: Announcer, on_requeued: Callable[[set[str]], None]) -> None:
        super().__init__()
        self._connection = connection
        self._announcer = announcer
        self._on_requeued = on_requeued
        self._completed: list[Attempt] = []
        self._others: list[Attempt] = []
        self._completions_size = BatchSize(_MOST_COMPLETIONS)
        self._others_size = BatchSize(_MOST_OTHERS)
        self._in_doubt: set[int] = set()
        """Claims whose write may have landed, though no reply came."""
        self._refusals: deque[Refusal] = deque()
        self._refused_in_a_row = 0
        self._retry_at = self._last_completed_at = 0.0
        self._key_news = asyncio.Event()
        """It is set once the latest outcome that may pause a limit key has been written, or has failed to be."""
        self._key_news.set()
        self._key_news_waits = False
        self.last_chance = False
        """The worker is about to go, and the job of any outcome that is still unwritten will run again."""

    def add(self, attempt: Attempt) -> None:
        if attempt.written:
            self._count_completed([attempt])
            return
        if attempt.outcome is None:
            batch = self._completed
        else:
            batch = self._others
            if not self._key_news_waits and _may_pause_key(attempt):
                self._key_news, self._key_news_waits = asyncio.Event(), True
                self.wake()
        if not batch:
            self.wake()
        batch.append(attempt)

    async def catch_up_on_keys(self) -> None:
        """Wait for the outcomes so far that may pause a limit key, or their slots would go to more jobs of it."""
        await self._key_news.wait()

    def unwritten(self) -> list[Attempt]:
        return [*self._completed, *self._others, *(refusal.attempt for refusal in self._refusals)]

    @property
    def idle(self) -> bool:
        return not (self._completed or self._others or self._refusals)

    @property
    def refused_for(self) -> float:
        """For how many seconds the database has refused an outcome in every form. It is safe from any thread."""
        if self.problem:  # An outage
            return 0.0
        return max((monotonic() - refusal.since for refusal in self._refusals.copy()), default=0.0)

    def refusals(self, lasting: float, after: float = 0.0) -> Iterator[tuple[str | None, Exception]]:
        waiting = [] if self.problem or after > monotonic() else self._refusals.copy()
        if (oldest := min(waiting, key=attrgetter("since"), default=None)) and monotonic() - oldest.since >= lasting:
            yield "write an outcome", oldest.error

    @property
    def failing(self) -> bool:
        """Whether the database takes no outcomes at all."""
        return self.problem is not None or self._refused_in_a_row >= _MOST_REFUSED_IN_A_ROW

    @property
    def behind(self) -> bool:
        return self.failing or len(self._completed) + len(self._others) > _BEHIND_AT

    async def step(self) -> float:
        if 0 < len(self._completed) < _MOST_COMPLETIONS // 4 and self._completed[-1].lane.ready:
            # More are about to finish, and a statement costs about as much as fifty rows.
            await asyncio.sleep(_GATHER_FOR)
        # A breaker counts failures in a row. So they are written after every completion that came before them.
        completed = len(self._completed) if self._key_news_waits else min(len(self._completed), 1)
        others, news, self._key_news_waits = len(self._others), self._key_news, False
        try:
            while completed > 0:
                completed -= await self._write_completions()
            if others:
                batch = _first_lease(self._others[: min(others, self._others_size.most)])
                await self._write_first(self._others, batch, self._others_size)
        finally:
            news.set()
        if self._refusals and monotonic() >= self._retry_at:
            await self._retry_a_refusal()
        if self._completed or self._others:
            return 0
        return self._retry_at - monotonic() if self._refusals else 1

    async def _write_completions(self) -> int:
        """Returns how many it tried."""
        batch = _within_result_limit(_first_lease(self._completed[: self._completions_size.most]))
        row = batch[0].row
        if (
            len(batch) >= _WORTH_HALVING
            and row["wakes"]
            and not (batch[0].lane.ready or may_have_limit(row["options"]))
        ):
            # The next jobs wait for these. The claimer can work on the first half's while the second is written.
            # A key that runs this many at once is seldom full.
            batch = batch[: len(batch) // 2]
        await self._write_first(self._completed, batch, self._completions_size)
        return len(batch)

    async def _write_first(self, waiting: list[Attempt], batch: list[Attempt], size: BatchSize) -> None:
        """`batch` is the start of `waiting`. If it fails it stays there, and the next one is smaller."""
        try:
            refusal = await self._write(batch)
        except DatabaseUnavailable:
            size.shrink(len(batch))  # A batch that takes longer than its deadline looks like an outage.
            raise
        if refusal is None:
            size.grow()
        else:
            size.shrink(len(batch))
            if len(batch) > 1:
                return
            if self._refused_in_a_row < _MOST_REFUSED_IN_A_ROW:
                log.warning("The outcome of job %s is set aside, and will be tried again. %s", batch[0], refusal)
            self._refused_in_a_row += 1
            self._refusals.append(Refusal(batch[0], refusal))
        del waiting[: len(batch)]

    async def _retry_a_refusal(self) -> None:
        refusal = self._refusals[0]
        for form in refusal.forms(last_completed_at=self._last_completed_at, last_chance=self.last_chance):
            if await self._write([form]) is None:
                if form is not refusal.attempt:
                    how = "a dead letter" if form.outcome and not refusal.attempt.outcome else "its plainest form"
                    log.error("The database refused the outcome of job %s, so it was recorded as %s.", form, how)
                self._refusals.popleft()
                return
        self._refusals.rotate(-1)
        self._retry_at = monotonic() + RETRY_AFTER / len(self._refusals)

    async def _write(self, batch: list[Attempt]) -> Exception | None:
        """Returns why the batch was not taken, if it was not. Only an outage is raised."""
        try:
            await (self._settle if batch[0].outcome else self._complete)(batch)
        except DatabaseUnavailable:
            self._in_doubt.update(attempt.claim for attempt in batch)
            raise
        except Exception as error:
            return error
        self._refused_in_a_row = 0
        if self._in_doubt:
            self._in_doubt.difference_update(attempt.claim for attempt in batch)
        return None

    async def _complete(self, batch: list[Attempt]) -> None:
        refused = await outcomes.complete(
            self._connection,
            batch[0].lease.worker_id,
            claims=[attempt.row[0] for attempt in batch],
            started=[attempt.started - attempt.claimed_at for attempt in batch],
            durations=[attempt.duration for attempt in batch],
            results=[attempt.result for attempt in batch],
            trace_ids=[attempt.trace_id for attempt in batch],
            notes=[attempt.note for attempt in batch],
        )
        self._last_completed_at = monotonic()
        self._count_completed(self._accepted(batch, set(refused)))

    def _count_completed(self, attempts: list[Attempt]) -> None:
        for attempt in attempts:
            attempt.series.completed += 1  # Not `count`, because a call for each job would cost too much.
        if self._announcer.listeners:
            for attempt in attempts:
                attempt.announce("job.completed", self._announcer)
        self._on_requeued({attempt.queue for attempt in attempts if attempt.row["wakes"]})

    async def _settle(self, batch: list[Attempt]) -> None:
        states = await settle(self._connection, batch)
        for attempt in self._accepted(batch, {attempt.claim for attempt in batch} - states.keys()):
            assert attempt.outcome
            if attempt.outcome.unfit_flag:
                log_unfit(attempt, states.get(attempt.claim))
            if event := attempt.outcome.event(states.get(attempt.claim)):
                attempt.series.count(event, timed_out=attempt.outcome.outcome == "timed_out")
                attempt.announce(event, self._announcer)
            if event == "job.failed":
                report_failure(attempt)
        self._on_requeued({a.queue for a in batch if a.row["wakes"] or states.get(a.claim) == "available"})

    def _accepted(self, batch: list[Attempt], refused: set[int]) -> list[Attempt]:
        # After a lost reply, a refusal under a lease that still holds means that the write had landed.
        if refused and batch[0].lease.good_until:
            refused = refused - self._in_doubt
        if not refused:
            return batch
        late = [attempt for attempt in batch if attempt.claim in refused and attempt.duration]
        if late:
            log.warning("Refused %d outcomes, such as job %s's: this worker had lost its lease.", len(late), late[0])
        return [attempt for attempt in batch if attempt.claim not in refused]


async def settle(connection: Connection, batch: Sequence[Attempt]) -> dict[int, str]:
    """Write outcomes other than completion, all of one lease. Returns each accepted claim's new state."""
    return await outcomes.settle(connection, batch[0].lease.worker_id, [as_json(attempt) for attempt in batch])


def as_json(attempt: Attempt) -> dict[str, object]:
    assert attempt.outcome
    written: dict[str, object] = {"claim": attempt.claim, **msgspec.to_builtins(attempt.outcome)}
    if attempt.outcome.outcome != "unstarted":
        written |= {
            "started": attempt.started - attempt.claimed_at,
            "duration": attempt.duration,
            "trace_id": attempt.trace_id,
            "args": attempt.remaining_args and msgspec.Raw(attempt.remaining_args),
        }
    return written


def _may_pause_key(attempt: Attempt) -> bool:
    outcome = attempt.outcome
    return bool(outcome and (outcome.pause_key_for or (outcome.error and "limit" in attempt.options)))


def _first_lease(attempts: list[Attempt]) -> list[Attempt]:
    return list(next(groupby(attempts, attrgetter("lease")))[1])


def _within_result_limit(batch: list[Attempt]) -> list[Attempt]:
    while sum(len(attempt.result) for attempt in batch if attempt.result) > _MOST_RESULT_BYTES:
        batch = batch[: len(batch) // 2]
    return batch
