"""The series that come from the database. Every console reports the same ones, so aggregate them with `max`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from jobyard.info import UNFINISHED
from jobyard.operations.cache import Cached
from jobyard.operations.horizon import Horizon
from jobyard.operations.schedules import Measure, measure_schedules
from jobyard.operations.snapshot import QueueInfo, Snapshot, Snapshots
from jobyard.operations.totals import Totals, read_totals
from jobyard.operations.verdicts import CAUSES, verdicts
from jobyard.store.database import Pool
from jobyard.telemetry.labels import MOST_SERIES, OTHER
from jobyard_web.schedule_metrics import ScheduleMetrics

_OF_QUEUES: dict[str, tuple[str, Callable[[list[QueueInfo]], float]]] = {
    "queue_paused": ("1 if the queue is paused.", lambda qs: any(q.pause for q in qs)),
    "queue_workers": ("Live workers that take jobs from the queue.", lambda qs: min(q.workers for q in qs)),
}
_COUNTED: dict[str, tuple[str, Callable[[list[QueueInfo]], float]]] = {
    "queue_backlog_jobs": ("Due jobs that workers can clear by themselves.", lambda qs: sum(q.backlog for q in qs)),
    "queue_oldest_age_seconds": (
        "How long the oldest job of the backlog has been due.",
        lambda qs: max(q.oldest_age_seconds for q in qs),
    ),
    "queue_arrivals_per_second": ("Jobs that lately became due.", lambda qs: sum(q.in_rate for q in qs) / 60),
    "queue_departures_per_second": (
        "Attempts that lately completed or failed.",
        lambda qs: sum(q.out_rate for q in qs) / 60,
    ),
    "dead_letters": ("Jobs that failed for good and wait for an operator.", lambda qs: sum(q.dead_letters for q in qs)),
}


@dataclass(frozen=True)
class Extras:
    """What a scrape shows and the console does not."""

    schedules: list[Measure]
    totals: Totals
    oldest_snapshot_age: float


class Scrapes:
    """However many there are, they share the console's census and one read of the rest."""

    def __init__(self, pool: Pool, snapshots: Snapshots) -> None:
        self._pool = pool
        self._snapshots = snapshots
        self._horizon = Horizon(pool)
        self._extras = Cached(self._read_extras)

    async def read(self) -> "DatabaseMetrics":
        """Raises `DatabaseError`."""
        return DatabaseMetrics(await self._snapshots.take(), await self._extras.get())

    async def _read_extras(self) -> Extras:
        oldest = max((holder.seconds for holder in await self._horizon.holders()), default=0)
        return Extras(await measure_schedules(self._pool), await read_totals(self._pool), oldest)


class DatabaseDown(Collector):
    """It reports nothing else, because zeros would say that all is well."""

    def collect(self) -> Iterator[Metric]:
        yield _up(False)


class DatabaseMetrics(Collector):
    def __init__(self, snapshot: Snapshot, extras: Extras) -> None:
        self._snapshot = snapshot
        self._extras = extras
        # Queues that somebody has served or paused come first, so that made-up names cannot crowd them out.
        ranked = sorted(snapshot.queues, key=lambda q: (not (q.workers or q.pause), -q.backlog - q.dead_letters))
        self._queues = {queue.name: [queue] for queue in sorted(ranked[:MOST_SERIES], key=lambda queue: queue.name)}
        if rest := ranked[MOST_SERIES:]:
            self._queues[OTHER] = rest

    def collect(self) -> Iterator[Metric]:
        snapshot, extras = self._snapshot, self._extras
        yield _up(True)
        yield from self._by_queue(_OF_QUEUES)
        yield from _gauges(
            ("workers", "Live workers.", len(snapshot.live_workers)),
            ("workflows_failed", "Workflows held by a failure.", snapshot.census.failed_workflows),
            (
                "counts_stale",
                "1 if the counts of jobs are old or missing.",
                snapshot.stale or not snapshot.census.exact,
            ),
            (
                "database_oldest_snapshot_age_seconds",
                "The age of the oldest transaction that holds vacuum back.",
                extras.oldest_snapshot_age,
            ),
        )
        yield from self._totals()
        yield from ScheduleMetrics(snapshot.schedules, extras.schedules).collect()
        if snapshot.census.exact:  # An alert on an estimate could fire or clear for nothing.
            yield from self._counts()

    def _totals(self) -> Iterator[Metric]:
        totals = self._extras.totals
        yield CounterMetricFamily("jobyard_database_jobs_enqueued", "Jobs added by anybody.", totals.enqueued)
        cancelled = CounterMetricFamily(
            "jobyard_queue_cancelled_jobs", "Jobs cancelled by anybody, or that expired unrun.", labels=["queue"]
        )
        # The sum of the rest would fall whenever a queue left it, so past the limit there is none.
        for name in [*dict.fromkeys([*self._queues, *totals.cancelled])][:MOST_SERIES]:
            cancelled.add_metric([name], totals.cancelled.get(name, 0))
        yield cancelled

    def _counts(self) -> Iterator[Metric]:
        snapshot = self._snapshot
        yield from self._by_queue(_COUNTED)
        yield from _gauges(
            (
                "counts_age_seconds",
                "How long ago jobs were counted.",
                (snapshot.now - snapshot.census.at).total_seconds(),
            ),
            ("groups_locked", "Groups stopped by a failure.", snapshot.locked_groups),
            ("groups_blocked_jobs", "Jobs that wait in locked groups.", snapshot.jobs_behind_locks),
        )
        causes, unknown_types = Counter[str](), defaultdict(list)
        for verdict in verdicts(snapshot):
            causes[verdict.cause] += 1
            if verdict.cause == "unknown_type" and verdict.type:
                unknown_types[verdict.queue].append(verdict.type)
        by_cause = GaugeMetricFamily("jobyard_verdicts", "The console's verdicts.", labels=["cause"])
        for cause in CAUSES:
            by_cause.add_metric([cause], causes[cause])
        jobs = GaugeMetricFamily("jobyard_queue_jobs", "Unfinished jobs.", labels=("queue", "state"))
        unknown = GaugeMetricFamily(
            "jobyard_queue_unknown_type_jobs", "Due jobs of a type that no worker of the queue has.", labels=["queue"]
        )
        for name, queues in self._queues.items():
            for state in UNFINISHED:
                jobs.add_metric((name, state), sum(queue.jobs[state] for queue in queues))
            unknown.add_metric([name], sum(queue.due[kind] for queue in queues for kind in unknown_types[queue.name]))
        yield from (by_cause, jobs, unknown)

    def _by_queue(self, gauges: dict[str, tuple[str, Callable[[list[QueueInfo]], float]]]) -> Iterator[Metric]:
        for name, (meaning, value) in gauges.items():
            family = GaugeMetricFamily(f"jobyard_{name}", meaning, labels=["queue"])
            for label, queues in self._queues.items():
                family.add_metric([label], value(queues))
            yield family


def _up(up: bool) -> Metric:
    return GaugeMetricFamily("jobyard_database_up", "1 if the database could be read.", up)


def _gauges(*gauges: tuple[str, str, float]) -> Iterator[Metric]:
    return (GaugeMetricFamily(f"jobyard_{name}", meaning, value) for name, meaning, value in gauges)
