"""Counts of unfinished jobs and dead letters, with recent rates. They take one pass over the live table."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property

from jobyard.operations.flow import WINDOWS, Flow
from jobyard.operations.reading import now
from jobyard.operations.restraints import Longest, Stoppage, longest_waits, read_stoppages
from jobyard.operations.throughput import Period
from jobyard.operations.trends import Trends, Unfinished, find_trends
from jobyard.store.connect.database import Pool
from jobyard.store.counts import count_ended_waits, count_jobs, count_schedules

TREND = Period(timedelta(minutes=1), 30)
RECENT = Period(TREND.step, 5)
_PAUSED = ("tenant_paused", "key_paused")

_FLOW = """
    SELECT queue, coalesce(sum(arrived) FILTER (WHERE at >= $1), 0)::bigint, sum(arrived)::bigint,
           array_agg(floor(date_part('epoch', at - $2) / 10)::integer), array_agg(ended)
    FROM (
        SELECT at, queue, sum(arrived) AS arrived, sum(ended)::bigint AS ended FROM (
            SELECT at, queue, arrived, ended FROM jobyard.flow
            UNION ALL SELECT at, queue, arrived, ended FROM jobyard.tally_flow
        ) flow WHERE at >= $2 GROUP BY 1, 2
    ) steps GROUP BY queue"""
_TREND = """
    SELECT queue, array_agg(minute), array_agg(completed), array_agg(errors) FROM (
        SELECT queue, floor(date_part('epoch', at - $1) / 60)::integer AS minute,
               sum(completed)::bigint AS completed, sum(retried + failed)::bigint AS errors
        FROM (
            SELECT at, queue, completed, retried, failed FROM jobyard.rollup
            WHERE step = '1 minute' AND queue <> '' AND type = ''
            UNION ALL SELECT at, queue, completed, retried, failed FROM jobyard.tally
        ) counted WHERE at >= $1 AND at < $2 GROUP BY 1, 2
    ) minutes GROUP BY queue"""


@dataclass
class QueueCount:
    states: Counter[str] = field(default_factory=Counter)
    due: Counter[str] = field(default_factory=Counter)
    """By type. Those of a paused tenant or key are left out."""
    flagged: Counter[tuple[str, tuple[str, ...]]] = field(default_factory=Counter)
    """The due jobs that have flags, by type and flags."""
    waiting_for: Counter[str] = field(default_factory=Counter)
    """The pending jobs, by `waits_for`, or `group` if they have none."""
    dead: Counter[str] = field(default_factory=Counter)
    """Dead letters by type."""
    locks: int = 0
    behind_locks: int = 0
    waiting: Counter[str] = field(default_factory=Counter)
    """The due jobs, as `backlog`, `held_up`, `locked`, `key_limit` or `tenant_limit`."""
    oldest: dict[str, float] = field(default_factory=dict)
    """For each of those, the seconds for which the oldest has been due."""
    paused: int = 0
    """The due jobs of paused tenants and keys."""
    beyond_limits: int = 0
    """The jobs of the backlog for which their tenants' limits have no room."""
    flow: Flow = field(default_factory=Flow)
    completed: list[int] = field(default_factory=lambda: [0] * TREND.steps)
    """In each step of `TREND`, as is the next."""
    errors: list[int] = field(default_factory=lambda: [0] * TREND.steps)
    recent: tuple[int, int] = (0, 0)
    """The attempts that completed and those that failed in `RECENT`."""
    longest: dict[str, Longest] = field(default_factory=dict)
    """Who has most of the `backlog`, `key_limit` and `tenant_limit`. Read only past the queue's objective."""
    sampled: set[str] = field(default_factory=set)
    """The types of which `QuickCounts` has seen more due jobs than were counted. There may be still more."""
    locks_changed: bool = False
    """It has seen other locks, so `behind_locks` is out of date."""

    @property
    def flooder(self) -> Longest | None:
        """The tenant that has over half of the backlog, once that is past the queue's objective."""
        most = self.longest.get("backlog")
        return most if most and most.name and 2 * most.jobs > self.waiting["backlog"] else None


@dataclass(frozen=True)
class Counts:
    at: datetime
    exact: bool
    queues: dict[str, QueueCount]
    schedules: Counter[str]
    failed_workflows: int
    locking_types: Counter[str]
    """The locked groups, by the type of what failed."""
    recent_at: datetime
    """When each queue's `recent` was read."""
    stoppages: list[Stoppage] = field(default_factory=list)
    type_trends: Trends = field(default_factory=Trends)

    @cached_property
    def jobs(self) -> int:
        """Dead letters included."""
        return sum(count.states.total() for count in self.queues.values())


async def read_counts(pool: Pool, percent: float = 100, *, judged: bool = True) -> Counts:
    """With less than 100 percent of the table's pages, the counts of jobs are estimates.

    What only verdicts need is left out of those, and of counts that will not be `judged`.
    """
    moment = await now(pool)
    since = [window.start(moment) for window in WINDOWS]
    queues: dict[str, QueueCount] = defaultdict(QueueCount)
    unfinished: dict[str, dict[str, Unfinished]] = {}
    locking, named_waits = Counter[str](), dict[str, float]()
    for row in await count_jobs(pool, percent, moment, *since):
        count, standing = queues[row["queue"]], row["standing"]
        jobs, due, *new = (round(row[name] * 100 / percent) for name in ("jobs", "due", "new_in_short", "new_in_long"))
        count.states[row["state"]] += jobs
        waits_for = row["waits_for"]
        if row["state"] == "pending":
            count.waiting_for[waits_for or "group"] += jobs
        count.behind_locks += jobs * (standing == "locked")
        if row["state"] == "discarded":
            count.dead[row["type"]] += jobs
            if standing == "holder":
                count.locks += jobs
                locking[row["type"]] += jobs
        elif waits_for in (None, "limit") and standing != "behind_wait" and due:
            kind, wait = standing or "backlog", (moment - row["oldest"]).total_seconds()
            count.flow.add_arrivals(new, in_backlog=kind == "backlog")
            if row["state"] != "retryable":
                of_type = unfinished.setdefault(row["type"], {})
                of_type.setdefault(row["queue"], Unfinished(moment)).add(due, new, row["oldest"])
            if kind in _PAUSED:
                count.paused += due
            elif row["state"] != "active":
                count.due[row["type"]] += due
                if row["flags"]:
                    count.flagged[row["type"], tuple(row["flags"])] += due
                count.waiting[kind] += due
                count.oldest[kind] = max(count.oldest.get(kind, 0), wait)
                if kind == "backlog":
                    count.beyond_limits += round(row["beyond_limits"] * 100 / percent)
                if kind.endswith("_limit") or (kind == "backlog" and row["has_tenant"]):
                    named_waits[row["queue"]] = max(named_waits.get(row["queue"], 0), wait)
    for name, job_type, jobs, oldest in await count_ended_waits(pool):
        count = queues[name]
        count.due[job_type] += jobs
        count.waiting["backlog"] += jobs
        count.oldest["backlog"] = max(count.oldest.get("backlog", 0), (moment - oldest).total_seconds())

    for name, *arrived, steps, ended in await pool.fetch(_FLOW, *since):
        queues[name].flow.add_arrivals(arrived)
        queues[name].flow.ended = dict(zip(steps, ended, strict=True))

    for name, (completed, errors) in (await read_trends(pool, TREND, moment)).items():
        queues[name].completed, queues[name].errors = completed, errors
        queues[name].recent = sum(completed[-RECENT.steps :]), sum(errors[-RECENT.steps :])
    stoppages, of_types = list[Stoppage](), Trends()
    if judged and percent == 100:
        for (name, kind), longest in (await longest_waits(pool, named_waits, moment)).items():
            queues[name].longest[kind] = longest
        stoppages, of_types = await read_stoppages(pool), await find_trends(pool, unfinished, moment)
    schedules, failed = await count_schedules(pool), await count_failed_workflows(pool)
    return Counts(moment, percent == 100, dict(queues), schedules, failed, locking, moment, stoppages, of_types)


async def read_trends(pool: Pool, period: Period, moment: datetime) -> dict[str, tuple[list[int], list[int]]]:
    """By queue, the attempts that completed and those that failed in each minute of the period."""
    starts, trends = period.starts(moment), {}
    for name, *columns in await pool.fetch(_TREND, starts[0], starts[-1] + period.step):
        trends[name] = all_completed, all_errors = [0] * period.steps, [0] * period.steps
        for minute, completed, errors in zip(*columns, strict=True):
            all_completed[minute], all_errors[minute] = completed, errors
    return trends


async def count_failed_workflows(pool: Pool) -> int:
    return int(await pool.value("SELECT count(*) FROM jobyard.workflow WHERE state = 'failed'"))
