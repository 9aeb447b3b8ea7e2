"""Chart data for one period: throughput, deploys and operators' actions."""

from dataclasses import dataclass
from datetime import datetime

import msgspec

from jobyard.operations.audit import AuditEntry
from jobyard.operations.deploys import Deploy, list_deploys
from jobyard.operations.reading import DEADLINE
from jobyard.operations.throughput import Outcomes, Period, by_type, throughput
from jobyard.store.connect.database import Pool

_TOLD = 3
_FIELDS = tuple(AuditEntry.__dataclass_fields__)
_COLUMNS = ", ".join(_FIELDS)
# Programs may write to the trail all day, so only its latest entries are read, and what they do to jobs is left out.
_MARKS = f"""
    SELECT {_COLUMNS}, start, entries, place FROM (
        SELECT {_COLUMNS}, start, count(*) OVER (PARTITION BY start) AS entries,
               row_number() OVER (PARTITION BY start ORDER BY id DESC) AS place
        FROM (SELECT {_COLUMNS}, date_bin($1, at, $2) AS start FROM jobyard.audit
              WHERE at >= $2 AND at < $5 ORDER BY at DESC LIMIT 2000) latest
        WHERE $3 IN ('', queue) AND action !~ '^(audit|user|token|login)[.]'
          AND via <> 'worker' AND NOT (via = 'python' AND action ^@ 'job.')
    ) ranked WHERE place <= $4 ORDER BY id DESC"""
_FIRST_COUNT = """
    SELECT least((SELECT min(at) FROM jobyard.rollup WHERE step = '2 hours'), (SELECT min(at) FROM jobyard.tally))"""


@dataclass(frozen=True, eq=False)
class History:
    period: Period
    points: dict[datetime, Outcomes]
    actions: dict[datetime, list[str]]
    """What operators did, by the start of its step."""
    types: dict[str, Outcomes]
    """For a whole queue, its busiest types."""
    deploys: list[Deploy]
    """Newest first."""
    first_count: datetime | None
    """Nothing older is known, of any queue or type."""

    @property
    def start(self) -> datetime:
        return next(iter(self.points))

    @property
    def end(self) -> datetime:
        return self.start + self.period.steps * self.period.step


async def read_history(pool: Pool, period: Period, queue: str = "", job_type: str = "") -> History:
    points = await throughput(pool, period, queue=queue, job_type=job_type)
    start, end = min(points), max(points) + period.step
    actions: dict[datetime, list[str]] = {}
    for row in await pool.fetch(_MARKS, period.step, start, queue, _TOLD, end, deadline=DEADLINE):
        entry = AuditEntry(**{name: row[name] for name in _FIELDS} | {"detail": msgspec.json.decode(row["detail"])})
        why = f" (“{entry.reason[:80]}”)" if entry.reason else ""
        told = actions.setdefault(row["start"], [])
        told.append(f"{entry.actor}: {entry.deed} {entry.subject[:60]}{why}")
        if row["place"] == _TOLD < row["entries"]:
            told.append(f"and {row['entries'] - _TOLD:,} more")
    types = await by_type(pool, period, queue) if queue and not job_type else {}
    deploys = await list_deploys(pool, start, end)
    return History(period, points, actions, types, deploys, await pool.value(_FIRST_COUNT, deadline=DEADLINE))
