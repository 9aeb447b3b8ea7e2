"""All that the charts of one period show."""

from dataclasses import dataclass
from datetime import datetime

from jobyard.operations.reading import DEADLINE
from jobyard.operations.throughput import Outcomes, Period, by_type, throughput
from jobyard.store.database import Pool

# Programs may write to the trail all day, so only its latest entries are read, and what they do to jobs is left out.
_MARKS = """
    SELECT date_bin($1, at, $2), count(*),
           (array_agg(concat(actor, ': ', action, ' ' || left(target, 40), ' (' || left(reason, 80) || ')')
                      ORDER BY at DESC))[:3]
    FROM (SELECT * FROM jobyard.audit WHERE at >= $2 ORDER BY at DESC LIMIT 2000) latest
    WHERE $3 IN ('', queue) AND action !~ '^(audit|user|token|login)\\.' AND NOT (via = 'python' AND action ^@ 'job.')
    GROUP BY 1"""


@dataclass(frozen=True, eq=False)
class History:
    period: Period
    points: dict[datetime, Outcomes]
    actions: dict[datetime, list[str]]
    """What operators did, by the start of its step."""
    types: dict[str, Outcomes]
    """For a whole queue, its busiest types."""


async def read_history(pool: Pool, period: Period, queue: str = "", job_type: str = "") -> History:
    points = await throughput(pool, period, queue=queue, job_type=job_type)
    actions = {
        start: latest + [f"and {number - len(latest):,} more"] * (number > len(latest))
        for start, number, latest in await pool.fetch(_MARKS, period.step, min(points), queue, deadline=DEADLINE)
    }
    return History(period, points, actions, await by_type(pool, period, queue) if queue and not job_type else {})
