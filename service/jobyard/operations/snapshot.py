"""The state of every queue, at a moment."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial

from sqlalchemy import func, select

from jobyard.info import UNFINISHED
from jobyard.operations.cache import Cached
from jobyard.operations.groups import in_line, is_lock
from jobyard.operations.reading import CLOCK, fetch, in_state, now
from jobyard.operations.schedules import count_schedules
from jobyard.operations.throughput import Outcomes, Period, Throughput, throughput
from jobyard.operations.workers import WorkerInfo, list_workers
from jobyard.store import tables
from jobyard.store.database import Pool
from jobyard.store.tables import live_job

RECENT_MINUTES = 5
_TREND = Period(timedelta(minutes=1), 30)


@dataclass(frozen=True)
class QueueInfo:
    name: str
    paused_at: datetime | None
    jobs: dict[str, int]
    """By state, for each of the five unfinished states."""
    dead_letters: int
    locked_groups: int
    """How many of its dead letters lock a group."""
    due: dict[str, int]
    """By type, the jobs whose time has come and that have not started, also those that wait for their group."""
    oldest_age_seconds: float
    """How long the job that has been ready for longest has been due. 0 if none is ready."""
    workers: int
    """How many workers take jobs from it."""
    recent: Outcomes
    """Of this minute and the four before."""


@dataclass(frozen=True)
class Snapshot:
    now: datetime
    counted_at: datetime
    """When the jobs were counted. Pauses and workers are as of `now`."""
    queues: list[QueueInfo]
    workers: list[WorkerInfo]
    jobs_behind_locks: int
    trend: Throughput
    schedules: Counter[str]
    """How many have each standing."""

    @property
    def dead_letters(self) -> int:
        return sum(queue.dead_letters for queue in self.queues)

    @property
    def locked_groups(self) -> int:
        return sum(queue.locked_groups for queue in self.queues)

    @property
    def live_workers(self) -> list[WorkerInfo]:
        return [worker for worker in self.workers if worker.live]

    def jobs(self, state: str) -> int:
        return sum(queue.jobs[state] for queue in self.queues)


@dataclass
class _Tally:
    states: Counter[str] = field(default_factory=Counter)
    due: Counter[str] = field(default_factory=Counter)
    locks: int = 0
    oldest_age: float = 0


@dataclass(frozen=True)
class _Census:
    at: datetime
    queues: dict[str, _Tally]
    behind_locks: int
    trend: Throughput
    schedules: Counter[str]


class Snapshots:
    """Takes snapshots for any number of readers.

    The counts are exact, because an alert cannot use a capped one. That costs a pass over the unfinished jobs,
    so it is shared and, as the table grows, made less often.
    """

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._census = Cached(partial(_take_census, pool))

    def outdate(self) -> None:
        self._census.outdate()

    async def take(self) -> Snapshot:
        # The cheap reads come first. When the database is down they fail, and nobody queues for the census.
        pauses: dict[str, datetime | None] = dict(
            await fetch(self._pool, select(tables.queue.c.name, tables.queue.c.paused_at))
        )
        workers = await list_workers(self._pool)
        census = await self._census.get()
        queues = []
        for name in sorted({*pauses, *census.queues, *census.trend.series}):
            tally = census.queues.get(name, _Tally())
            queues.append(
                QueueInfo(
                    name=name,
                    paused_at=pauses.get(name),
                    jobs={state: tally.states[state] for state in UNFINISHED},
                    dead_letters=tally.states["discarded"],
                    locked_groups=tally.locks,
                    due=dict(+tally.due),
                    oldest_age_seconds=tally.oldest_age,
                    workers=sum(worker.serves(name) for worker in workers),
                    recent=Outcomes.total(census.trend.of(name)[-RECENT_MINUTES:]),
                )
            )
        moment = await now(self._pool)
        return Snapshot(moment, census.at, queues, workers, census.behind_locks, census.trend, census.schedules)


async def _take_census(pool: Pool) -> _Census:
    job = live_job.c
    # Only workers move a job on when its time comes. With none, a due job still says `scheduled`.
    due = in_state(live_job, "scheduled", "available", "pending", "retryable") & (job.run_at <= CLOCK)
    rows = await fetch(
        pool,
        select(
            job.queue,
            job.type,
            job.state,
            func.count().label("jobs"),
            func.count().filter(due).label("due"),
            func.count().filter(is_lock(live_job)).label("locks"),
            (CLOCK - func.min(job.run_at).filter(due, ~in_line(live_job))).label("age"),
        ).group_by(job.queue, job.type, job.state),
        deadline=30,
    )
    queues: dict[str, _Tally] = defaultdict(_Tally)
    for row in rows:
        tally = queues[row["queue"]]
        tally.states[row["state"]] += row["jobs"]
        tally.due[row["type"]] += row["due"]
        tally.locks += row["locks"]
        tally.oldest_age = max(tally.oldest_age, row["age"].total_seconds() if row["age"] else 0)

    behind = 0
    if any(row["locks"] for row in rows):
        lock = live_job.alias("lock")
        blocked = in_line(live_job) & job.group_key.in_(select(lock.c.group_key).where(is_lock(lock)))
        behind = (await fetch(pool, select(func.count()).where(blocked), deadline=30))[0][0]
    trend = await throughput(pool, _TREND, by_queue=True)
    return _Census(await now(pool), dict(queues), behind, trend, await count_schedules(pool))
