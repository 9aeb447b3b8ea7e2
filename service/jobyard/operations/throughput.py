"""What finished over time. It reads the per-minute counts, which outlive the jobs."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields
from datetime import UTC, datetime, timedelta

from sqlalchemy import cast, func, literal, select
from sqlalchemy.dialects.postgresql import INTERVAL

from jobyard.operations.reading import fetch, now
from jobyard.store.database import Pool
from jobyard.store.tables import stats

_ORIGIN = datetime(2000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Outcomes:
    completed: int = 0
    retried: int = 0
    failed: int = 0
    """Failed for good."""
    timed: int = 0
    duration_seconds: float = 0
    wait_seconds: float = 0

    @classmethod
    def total(cls, parts: Iterable["Outcomes"]) -> "Outcomes":
        return cls(*map(sum, zip(*map(astuple, parts), strict=True)))

    @property
    def errors(self) -> int:
        return self.retried + self.failed

    @property
    def attempts(self) -> int:
        return self.completed + self.errors


@dataclass(frozen=True)
class Period:
    step: timedelta
    steps: int


@dataclass(frozen=True)
class Throughput:
    starts: list[datetime]
    """Of each step, oldest first. The last step is still being filled."""
    series: dict[str, list[Outcomes]]
    """By queue or, for all together, under the empty name."""

    def of(self, queue: str = "") -> list[Outcomes]:
        return self.series.get(queue) or [Outcomes()] * len(self.starts)


PERIODS = {
    "1h": Period(timedelta(minutes=1), 60),
    "24h": Period(timedelta(minutes=20), 72),
    "7d": Period(timedelta(hours=2), 84),
}


async def throughput(pool: Pool, period: Period, *, by_queue: bool = False) -> Throughput:
    latest = _ORIGIN + (await now(pool) - _ORIGIN) // period.step * period.step
    starts = [latest - back * period.step for back in reversed(range(period.steps))]
    start = func.date_bin(literal(period.step, INTERVAL()), stats.c.at, _ORIGIN).label("start")
    name = (stats.c.queue if by_queue else literal("")).label("name")
    sums = [cast(func.sum(stats.c[field.name]), stats.c[field.name].type) for field in fields(Outcomes)]
    recent = select(name, start, *sums).where(stats.c.at >= starts[0], stats.c.at < latest + period.step)
    series: dict[str, list[Outcomes]] = {}
    for queue, at, *numbers in await fetch(pool, recent.group_by("name", "start"), deadline=15):
        series.setdefault(queue, [Outcomes()] * period.steps)[(at - starts[0]) // period.step] = Outcomes(*numbers)
    return Throughput(starts, series)
