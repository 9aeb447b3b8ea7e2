"""Figures of job types, each beside its own past. They come from `type_rollup`, and the tally that is not yet in it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from math import exp
from typing import TypeAlias

import msgspec

from jobyard.operations.error_causes import sightings
from jobyard.operations.reading import DEADLINE, now
from jobyard.operations.throughput import Period, percentiles, step_start
from jobyard.store.connect.database import Pool, Row

MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
Window: TypeAlias = tuple[Period, Period]
WINDOWS = {
    "1h": (Period(MINUTE, 60), Period(HOUR, 24)),
    "24h": (Period(HOUR, 24), Period(DAY, 7)),
    "7d": (Period(DAY, 7), Period(DAY, 21)),
}
"""For each name, the period up to now, and the period before it that counts as a type's past."""
_FEWEST = 10
_NUMBERS = ("completed", "errors", "failed", "snoozed", "arrived", "seconds", "logs")
_COUNTS = ("durations", "causes", "snooze_reasons")
_SUMS = ", ".join(
    f"sum({name})::{'float8' if name in ('seconds', 'logs') else 'bigint'} AS {name}" for name in _NUMBERS
)
_COLUMNS = ", ".join(("type", "release", "queue", "first_at", "last_at", *_NUMBERS, *_COUNTS))
# $1 is the step, $2 the starts of the steps, and $3 the end of the last.
_ROWS = f"""(
    SELECT {_COLUMNS} FROM jobyard.type_rollup WHERE step = $1 AND at = ANY ($2::timestamptz[])
    UNION ALL SELECT {_COLUMNS} FROM jobyard.type_tally WHERE at >= $2[1] AND at < $3) rows"""
_OF_ALL = f"SELECT type, {_SUMS} FROM {_ROWS} GROUP BY type"
_RETENTION = "SELECT (by_type ->> $1::text)::double precision, date_part('epoch', retention) FROM jobyard.history"
_OF_ONE = f"SELECT * FROM {_ROWS} WHERE type = $4"
_FIRST_RUN = """
    SELECT min(first_at) FROM jobyard.type_rollup WHERE step = $1 AND at = (
        SELECT min(at) FROM jobyard.type_rollup WHERE step = $1 AND at >= $2 AND first_at IS NOT NULL)"""


@dataclass
class Figures:
    completed: int = 0
    errors: int = 0
    """Failed attempts, whether or not they were retried."""
    failed: int = 0
    """Jobs that failed for good."""
    snoozed: int = 0
    arrived: int = 0
    """By when they became due. A job counts once it has run."""
    seconds: float = 0
    """The time used, by all runs together."""
    logs: float = 0
    durations: Counter[int] = field(default_factory=Counter)
    """For `percentiles`. `list_types` leaves it empty."""

    @property
    def attempts(self) -> int:
        return self.completed + self.errors

    @property
    def failure_rate(self) -> float | None:
        return self.errors / self.attempts if self.attempts else None

    @property
    def typical_seconds(self) -> float | None:
        """The geometric mean of the completed attempts, which is near their median."""
        return exp(self.logs / self.completed) if self.completed else None

    @property
    def p99(self) -> float | None:
        return percentiles(self.durations)[-1] if self.durations else None


@dataclass(frozen=True)
class TypeFigures:
    """Each change is None where either period has too few jobs to say."""

    type: str
    recent: Figures
    past: Figures
    past_share: float
    """The length of the recent period, over that of the past since the schema's first job."""

    @property
    def failure_change(self) -> float | None:
        """The recent failure rate less the past one."""
        enough = min(self.recent.attempts, self.past.attempts) >= _FEWEST
        return (self.recent.failure_rate or 0) - (self.past.failure_rate or 0) if enough else None

    @property
    def duration_change(self) -> float | None:
        """How many times as long an attempt takes."""
        enough = min(self.recent.completed, self.past.completed) >= _FEWEST
        return (self.recent.typical_seconds or 0) / (self.past.typical_seconds or 1) if enough else None

    @property
    def arrival_change(self) -> float | None:
        """How many times as fast jobs arrive."""
        expected = self.past.arrived * self.past_share
        return self.recent.arrived / expected if expected and max(expected, self.recent.arrived) >= _FEWEST else None


@dataclass
class ReleaseFigures:
    release: str | None
    first_at: datetime
    last_at: datetime
    """Of its runs in the period, as is `first_at`."""
    figures: Figures = field(default_factory=Figures)


@dataclass(frozen=True)
class ErrorCount:
    """Failed attempts with one cause. The count can be too low where a type has over five causes at a time."""

    fingerprint: str
    error: str
    first_at: datetime
    first_release: str | None
    count: int


@dataclass(frozen=True)
class TypeDetail:
    figures: TypeFigures
    queues: list[str]
    releases: list[ReleaseFigures]
    """Over both periods, the newest first."""
    errors: list[ErrorCount]
    """In the recent period and the commonest first, as is the next."""
    snooze_reasons: list[tuple[str, int]]
    kept_for: float
    """For how many seconds history keeps its jobs."""
    own_retention: bool


def window_over(start: datetime, end: datetime, moment: datetime) -> Window:
    """For any range, in the finest of the steps that fold_tally.sql still keeps for it. So it can be a little wider."""
    age = moment - start
    recent, past = WINDOWS["1h" if age <= 2 * HOUR else "24h" if age <= 8 * DAY else "7d"]
    end = step_start(end - timedelta.resolution, recent.step) + recent.step
    return Period(recent.step, (end - step_start(start, recent.step)) // recent.step, end), past


async def list_types(pool: Pool, window: str = "24h") -> list[TypeFigures]:
    """Every type that ran in either period of the window, by name. Only `get_type` reads their durations."""
    periods, share = await _periods(pool, window)
    recent, past = [
        {row["type"]: Figures(*row[1:]) for row in await pool.fetch(_OF_ALL, *period, deadline=DEADLINE)}
        for period in periods
    ]
    return [
        TypeFigures(name, recent.get(name) or Figures(), past.get(name) or Figures(), share)
        for name in sorted(recent.keys() | past.keys())
    ]


async def get_type(pool: Pool, name: str, window: str | Window = "24h") -> TypeDetail:
    """A type that has not run has empty figures."""
    periods, share = await _periods(pool, window)
    recent, past = [await pool.fetch(_OF_ONE, *period, name, deadline=DEADLINE) for period in periods]
    # The past ends on a whole step, which can leave a gap before the recent period. Releases are read without one.
    (coarse, [first, *_], _), end = periods[1], periods[0][2]
    whole = coarse, [first + n * coarse for n in range(-((first - end) // coarse))], end
    rows = [row for row in await pool.fetch(_OF_ONE, *whole, name, deadline=DEADLINE) if row["first_at"]]
    by_release: dict[str, list[Row]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: row["first_at"]):
        by_release[row["release"]].append(row)
    releases = [
        ReleaseFigures(release or None, own[0]["first_at"], max(row["last_at"] for row in own), _total(own))
        for release, own in reversed(by_release.items())
    ]
    [(own, general)] = await pool.fetch(_RETENTION, name, deadline=DEADLINE)
    return TypeDetail(
        TypeFigures(name, _total(recent), _total(past), share),
        sorted({row["queue"] for row in rows}),
        releases,
        await named_errors(pool, name, counted(recent, "causes")),
        counted(recent, "snooze_reasons").most_common(10),
        general if own is None else own,
        own is not None,
    )


async def named_errors(pool: Pool, job_type: str, causes: Counter[str]) -> list[ErrorCount]:
    """The ten commonest of these fingerprints."""
    commonest = dict(causes.most_common(10))
    seen = await sightings(pool, commonest, job_type)
    return [
        ErrorCount(fingerprint, it.error, it.first_at, it.first_release, attempts)
        for fingerprint, attempts in commonest.items()
        if (it := seen.get(fingerprint))
    ]


def counted(rows: list[Row], column: str) -> Counter[str]:
    """The sum of a column of counts by key."""
    total = Counter[str]()
    for row in rows:
        total.update(msgspec.json.decode(row[column] or "{}"))
    return total


def _total(rows: list[Row]) -> Figures:
    histogram = Counter({int(bucket): attempts for bucket, attempts in counted(rows, "durations").items()})
    return Figures(**{name: sum(row[name] for row in rows) for name in _NUMBERS}, durations=histogram)


def _bounds(period: Period, moment: datetime) -> tuple[timedelta, list[datetime], datetime]:
    starts = period.starts(moment)
    return period.step, starts, starts[-1] + period.step


async def _periods(pool: Pool, window: str | Window) -> tuple[list[tuple[timedelta, list[datetime], datetime]], float]:
    recent, past = WINDOWS[window] if isinstance(window, str) else window
    moment = await now(pool)
    start = recent.start(moment)
    before = _bounds(past, start - past.step)
    first = await pool.value(_FIRST_RUN, past.step, before[1][0], deadline=DEADLINE)
    share = (min(moment, recent.end or moment) - start) / (before[2] - first) if first and first < before[2] else 0
    return [_bounds(recent, moment), before], share
