"""Tenants, ranked by their waiting jobs and their recent work. There is no list of them but their jobs and controls."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, TypeVar

from jobyard.operations.controls import get_limits, get_pauses
from jobyard.operations.limits import LimitInfo, Pause
from jobyard.operations.reading import DEADLINE, holding, now
from jobyard.store import counts
from jobyard.store.connect.database import Pool, Row
from jobyard.values import checks

T = TypeVar("T")

MOST_RANKED = 250
WORK_PERIOD = timedelta(minutes=15)
MOST_COMPLETED = 50_000
_MOST_TYPES = 20
_LATEST = """
    SELECT (SELECT finished_at FROM jobyard.finished_job WHERE state = 'completed' AND finished_at >= $1
            ORDER BY finished_at DESC OFFSET $2 LIMIT 1)"""


@dataclass(frozen=True)
class Tenant:
    name: str
    running: int = 0
    backlog: int = 0
    """The due jobs that wait for nothing but a worker."""
    paused: int = 0
    """The due jobs that wait because it is paused, or their key is."""
    limited: int = 0
    """The due jobs that its limit holds back, or their key's."""
    oldest_wait_seconds: float = 0
    """Of all its due jobs."""
    unfinished: int = 0
    dead_letters: int = 0
    completed: int = 0
    """Since `Ranking.since`, as are the next two."""
    failures: int = 0
    """Attempts that failed."""
    share: float = 0
    """Of the time for which all jobs ran."""
    pause: Pause | None = None
    limit: LimitInfo | None = None

    @property
    def failure_rate(self) -> float | None:
        return self.failures / attempts if (attempts := self.failures + self.completed) else None


# They are those of rank_tenants.sql, which returns the first tenants by each.
ORDERS: dict[str, Callable[[Tenant], Any]] = {
    "backlog": lambda it: -(it.backlog + it.paused + it.limited),
    "wait": lambda it: -it.oldest_wait_seconds,
    "share": lambda it: -it.share,
    "failures": lambda it: (-it.failures, -it.dead_letters),
    "controls": lambda it: (not (it.pause or it.limit), -(it.paused + it.limited)),
}


@dataclass(frozen=True)
class Ranking:
    tenants: list[Tenant]
    """In no order. The first `most` by each of `ORDERS` are among them."""
    most: int
    total: int
    at: datetime
    since: datetime
    """`WORK_PERIOD` before `at`, or as far back as the latest `MOST_COMPLETED` jobs go if that is less."""

    def by(self, order: str) -> list[Tenant]:
        key = ORDERS[checks.choice(order.strip().lower(), "The ranking", ORDERS)]
        return sorted(self.tenants, key=lambda it: (key(it), it.name))[: self.most]


@dataclass(frozen=True)
class TypeCount:
    """A tenant's unfinished jobs of one type in one queue."""

    queue: str
    type: str
    running: int
    backlog: int
    unfinished: int
    oldest_wait_seconds: float


@dataclass(frozen=True)
class TenantDetail:
    tenant: Tenant
    types: list[TypeCount]
    """The commonest first."""
    at: datetime
    since: datetime


async def rank_tenants(pool: Pool, search: str | None = None, most: int = MOST_RANKED) -> Ranking:
    """Of those whose names hold `search`, in any letter case. It takes a pass over the live jobs that have a tenant."""
    return await _rank(pool, None, holding(search), most)


async def get_tenant(pool: Pool, name: str) -> TenantDetail:
    """Any name has an answer, because a tenant can be paused or limited before its first job."""
    name = checks.tenant(name)
    found = await _rank(pool, name, None, 1)
    types = [_read(TypeCount, row, found.at) for row in await counts.tenant_jobs(pool, name, _MOST_TYPES)]
    return TenantDetail(found.tenants[0] if found.tenants else Tenant(name), types, found.at, found.since)


async def _rank(pool: Pool, named: str | None, pattern: str | None, most: int) -> Ranking:
    moment = await now(pool)
    since = moment - WORK_PERIOD
    since = await pool.value(_LATEST, since, MOST_COMPLETED, deadline=DEADLINE) or since
    rows = await counts.rank_tenants(pool, named, pattern, most, since)
    tenants = await with_controls(pool, [_read(Tenant, row, moment) for row in rows])
    return Ranking(tenants, most, rows[0]["in_all"] if rows else 0, moment, since)


async def with_controls(pool: Pool, tenants: list[Tenant]) -> list[Tenant]:
    """With the pauses and limits that are in force now. Those are cheap to read, so a cache need not age them."""
    names = [each.name for each in tenants]
    pauses, limits = await get_pauses(pool, "tenant", names), await get_limits(pool, "tenant", names)
    return [replace(each, pause=pauses.get(each.name), limit=limits.get(each.name)) for each in tenants]


def _read(kind: type[T], row: Row, moment: datetime) -> T:
    fields = {name: value for name, value in row.items() if name in kind.__annotations__}
    wait = max((moment - (row["oldest"] or moment)).total_seconds(), 0)
    return kind(**fields | {"oldest_wait_seconds": wait})
