"""Snapshots: the state of every queue and worker at one moment."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from operator import itemgetter
from time import monotonic
from typing import Protocol

import msgspec
from sqlalchemy import func, select, text

from jobyard.errors import DatabaseError
from jobyard.info import UNFINISHED
from jobyard.limit import Limit
from jobyard.operations.cache import Cached
from jobyard.operations.capacity import last_changes
from jobyard.operations.counts import Counts, QueueCount, read_counts
from jobyard.operations.flow import Rates
from jobyard.operations.hung_jobs import Hung, HungJobs
from jobyard.operations.jobs import JobSummary
from jobyard.operations.limits import Pause, limit_from
from jobyard.operations.lost_workers import TakenBack, newly_lost
from jobyard.operations.objectives import DEFAULT_OBJECTIVE
from jobyard.operations.quick_counts import QuickCounts, read_quick_counts
from jobyard.operations.reading import compiled, fetch
from jobyard.operations.vacuum_blockers import Blocker, VacuumBlockers
from jobyard.operations.workers import WorkerInfo, list_workers
from jobyard.store.connect.database import Pool, Row
from jobyard.store.expressions import CLOCK
from jobyard.store.schema.tables import job_limit, queue

STALE_AFTER = timedelta(minutes=2)
QUICK_BYTES = 4_000_000
QUICK_JOBS = 20_000
FIRST_COUNT_WAIT = 15.0
FRESH_FOR = 4.0
"""Seconds after which a large table's counts get quick counts laid over them."""
# Names come as one text, because hundreds of rows would cost more than the rest of a small page.
_NAMES = text("(SELECT coalesce(json_agg(name ORDER BY name), '[]') FROM jobyard.queue)")
_OUTLINE = compiled(select(CLOCK, text("pg_relation_size('jobyard.live_job')"), _NAMES))
_LIMITS = select(job_limit).where(job_limit.c.scope == "queue").subquery()
_PAUSES = select(queue).where(queue.c.paused_at.is_not(None) | queue.c.objective.is_not(None)).subquery()
_SETTINGS = compiled(
    select(
        func.coalesce(_PAUSES.c.name, _LIMITS.c.name).label("name"),
        *(column for column in _PAUSES.c if column.name != "name"),
        *_LIMITS.c["concurrency", "rate", "per"],
    ).select_from(_PAUSES.outerjoin(_LIMITS, _LIMITS.c.name == _PAUSES.c.name, full=True))
)
_NO_JOBS = QueueCount()


@dataclass(frozen=True)
class QueueInfo:
    name: str
    pause: Pause | None
    limit: Limit | None
    objective: float
    """For how many seconds a due job may wait before the queue is behind."""
    jobs: dict[str, int]
    """By state, for each of the five unfinished states."""
    held: int
    """The pending jobs that wait for their workflow or to be activated."""
    throttled: int
    """The pending jobs that wait for their key's limit. The rest wait for their group."""
    dead_letters: int
    locked_groups: int
    """How many of its dead letters lock a group."""
    due: dict[str, int]
    """By type, the due jobs that have not started, unless they are held or their tenant or key is paused."""
    backlog: int
    """The due jobs that wait for nothing but a worker: not for their group, nor for their tenant or key."""
    beyond_limits: int
    """Those of them whose tenants' limits would hold them back, were there workers enough."""
    oldest_age_seconds: float
    """How long the oldest job of the backlog has been due. 0 if there is none."""
    in_rate: float
    """Jobs that became due, a minute. A retry counts."""
    out_rate: float
    """Attempts that completed or failed, a minute. Since the last change of capacity, once that can be measured."""
    growth: float | None
    """Of the backlog, a minute. None while it is too early to say, after a change of capacity."""
    workers: int
    """How many workers take jobs from it."""
    recent_completed: int
    """In this minute and the four before, as is the next."""
    recent_errors: int

    @property
    def paused_at(self) -> datetime | None:
        return self.pause.at if self.pause else None

    @property
    def clears_in_seconds(self) -> float | None:
        """At these rates. None if there is no backlog, or it is not shrinking by at least a twentieth of the flow."""
        gain = -(self.growth or 0)
        return 60 * self.backlog / gain if self.backlog and gain > self.out_rate / 20 else None


@dataclass(frozen=True, eq=False)
class QueueSet:
    """Every queue. Snapshots share one until something about a queue changes, so it can be the key of a cache."""

    queues: list[QueueInfo]
    counts: Counts
    workers: list[WorkerInfo]
    """Only which jobs they take is up to date."""

    def counted(self, queue: str) -> QueueCount:
        return self.counts.queues.get(queue, _NO_JOBS)

    def pending(self, queue: str | None) -> Counter[str]:
        """The pending jobs of a queue, or of all, by what they wait for."""
        counts = [self.counted(queue)] if queue else self.counts.queues.values()
        return sum((count.waiting_for for count in counts if count.waiting_for), Counter[str]())


@dataclass(frozen=True)
class Snapshot:
    now: datetime
    queue_set: QueueSet
    workers: list[WorkerInfo]
    hung: Sequence[Hung]
    vacuum_blockers: Sequence[Blocker]
    taken_back: Sequence[JobSummary]
    """From the workers that are newly lost, if the jobs are few."""

    @property
    def queues(self) -> list[QueueInfo]:
        return self.queue_set.queues

    @property
    def counts(self) -> Counts:
        """Jobs are as of `counts.at`. Pauses, limits and workers are as of `now`."""
        return self.queue_set.counts

    @property
    def large(self) -> bool:
        """There are too many jobs to count while a request waits."""
        return not self.counts.exact or self.counts.jobs > QUICK_JOBS

    @property
    def stale(self) -> bool:
        return self.now - self.counts.at > STALE_AFTER

    @property
    def schedules(self) -> Counter[str]:
        """How many have each standing."""
        return self.counts.schedules

    @property
    def dead_letters(self) -> int:
        return sum(queue.dead_letters for queue in self.queues)

    @property
    def dead_by_type(self) -> Counter[str]:
        dead = Counter[str]()
        for count in self.counts.queues.values():
            dead.update(count.dead)
        return dead

    @property
    def locked_groups(self) -> int:
        return sum(queue.locked_groups for queue in self.queues)

    @property
    def jobs_behind_locks(self) -> int:
        return sum(count.behind_locks for count in self.counts.queues.values())

    @property
    def live_workers(self) -> list[WorkerInfo]:
        return [worker for worker in self.workers if worker.live]


def jobs_by_state(queues: Iterable[QueueInfo]) -> dict[str, int]:
    counts = [queue.jobs for queue in queues]
    return {state: sum(map(itemgetter(state), counts)) for state in UNFINISHED}


class BackgroundCounter(Protocol):
    """Counts a large table, so that no reader has to."""

    async def latest(self) -> Counts | None: ...
    def outdate(self) -> None: ...
    def forget(self) -> None: ...


class Snapshots:
    """Takes snapshots for any number of readers.

    The counts are exact, because an alert cannot use a capped one, and that takes a pass over the unfinished jobs.
    With a `counter`, nobody waits for more than `QUICK_BYTES` of them: a larger table is counted in the background,
    and until that is first done, the counts are estimated from a sample of that size.

    `strict` is for programs, which act on a number and read no warning. A small table is then counted for each
    snapshot, and for a large one it waits for the first count in place of an estimate. Its verdicts may lack trends.
    """

    def __init__(self, pool: Pool, counter: BackgroundCounter | None = None, *, strict: bool = False) -> None:
        self._pool = pool
        self._strict = strict
        self._counter = counter
        self._percent = 100.0
        self._quick = Cached(lambda: read_counts(pool, self._percent, judged=not strict))
        self._newer = Cached(lambda: read_quick_counts(pool), at_least=FRESH_FOR)
        self._updated: tuple[Counts, QuickCounts, Counts] | None = None
        self._hung = HungJobs(pool)
        self._taken_back = TakenBack(pool)
        self._vacuum = VacuumBlockers(pool)
        self._last: tuple[object, QueueSet] | None = None
        self.changes = 0
        """How often this process has said that it changed something."""

    def outdate(self) -> None:
        self.changes += 1
        self._quick.outdate()
        self._newer.outdate()
        self._hung.outdate()
        self._taken_back.outdate()
        self._vacuum.outdate()
        if self._counter:
            self._counter.outdate()

    async def take(self) -> Snapshot:
        # The cheap reads come first. When the database is down they fail, and nobody queues for the count.
        rows = await fetch(self._pool, _SETTINGS)
        workers = await list_workers(self._pool)
        [(moment, size, names)] = await fetch(self._pool, _OUTLINE)
        counts = await self._counts(size, moment)

        # Describing and judging hundreds of queues costs more than a page does, so it is done only after a change.
        basis = names, rows, [(w.state, w.quiet, w.queues, w.types, w.forbidden_flags) for w in workers]
        if not (self._last and self._last[1].counts is counts and self._last[0] == basis):
            settings = dict.fromkeys(msgspec.json.decode(names)) | {row["name"]: row for row in rows}
            changes = await last_changes(self._pool, workers, counts, max(moment, counts.at))
            self._last = basis, QueueSet(_describe(settings, workers, counts, changes), counts, workers)
        hung, blockers = await self._hung.among(workers), await self._vacuum.recent()
        taken_back = await self._taken_back.of(newly_lost(workers, moment))
        return Snapshot(max(moment, counts.at), self._last[1], workers, hung, blockers, taken_back)

    async def _counts(self, table_size: int, moment: datetime) -> Counts:
        if self._counter and table_size > QUICK_BYTES:
            if self._strict:
                return await _wait_for_counts(self._counter)
            self._percent = 100 * QUICK_BYTES / table_size
            if (counts := await self._counter.latest()) is None:
                return await self._quick.get()
            return await self._up_to_date(counts) if (moment - counts.at).total_seconds() > FRESH_FOR else counts
        if self._counter:
            self._percent = 100
            self._counter.forget()
        return await (self._quick.fresh() if self._strict else self._quick.get())

    async def _up_to_date(self, counts: Counts) -> Counts:
        newer = await self._newer.get()
        if not (self._updated and self._updated[0] is counts and self._updated[1] is newer):
            self._updated = counts, newer, newer.over(counts)
        return self._updated[2]


async def _wait_for_counts(counter: BackgroundCounter) -> Counts:
    until = monotonic() + FIRST_COUNT_WAIT
    while (counts := await counter.latest()) is None:
        if monotonic() >= until:
            raise DatabaseError("The jobs are still being counted. Try again in a moment.")
        await asyncio.sleep(0.05)
    return counts


def unused_queue(name: str) -> QueueInfo:
    return _describe_queue(name, None, _NO_JOBS, 0, Rates())


def _describe(
    rows: dict[str, Row | None], workers: list[WorkerInfo], counts: Counts, changes: dict[str, datetime]
) -> list[QueueInfo]:
    serving = Counter(name for worker in workers for name in worker.queues if worker.serves(name))
    described = []
    for name in sorted({*rows, *counts.queues}):
        count = counts.queues.get(name, _NO_JOBS)
        rates = count.flow.rates(counts.at, changes.get(name))
        described.append(_describe_queue(name, rows.get(name), count, serving[name], rates))
    return described


def _describe_queue(name: str, row: Row | None, count: QueueCount, workers: int, rates: Rates) -> QueueInfo:
    return QueueInfo(
        name=name,
        pause=Pause.from_row(row) if row else None,
        limit=limit_from(name, row) if row and row["per"] else None,
        objective=(row["objective"] if row else None) or DEFAULT_OBJECTIVE,
        jobs={state: count.states.get(state, 0) for state in UNFINISHED},
        held=count.waiting_for["workflow"] + count.waiting_for["activation"],
        throttled=count.waiting_for["limit"],
        dead_letters=count.states.get("discarded", 0),
        locked_groups=count.locks,
        due=count.due,
        backlog=count.waiting["backlog"],
        beyond_limits=count.beyond_limits,
        oldest_age_seconds=count.oldest.get("backlog", 0),
        in_rate=rates.arriving,
        out_rate=rates.leaving,
        growth=rates.growth,
        workers=workers,
        recent_completed=count.recent[0],
        recent_errors=count.recent[1],
    )
