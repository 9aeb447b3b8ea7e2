"""Jobs that failed for good."""

from collections.abc import Iterable
from datetime import datetime
from uuid import UUID

from sqlalchemy import Uuid, any_, literal, select, tuple_
from sqlalchemy.dialects.postgresql import ARRAY

from jobyard import checks
from jobyard.errors import InvalidInput
from jobyard.operations.jobs import JobFilter, JobSummary
from jobyard.operations.reading import PAGE_SIZE, Listing, fetch, in_state
from jobyard.store.database import Pool
from jobyard.store.tables import live_job

_DEAD = select(*JobSummary.columns(live_job)).where(in_state(live_job, "discarded"))


async def list_dead_letters(
    pool: Pool, wanted: JobFilter, *, after: str | None = None, limit: int = PAGE_SIZE
) -> Listing[JobSummary]:
    """The latest failure first."""
    query = _DEAD.where(*wanted.beyond_state(live_job))
    if after is not None:
        query = query.where(tuple_(live_job.c.finished_at, live_job.c.id) < _position(after))
    rows = await fetch(pool, query.order_by(live_job.c.finished_at.desc(), live_job.c.id.desc()).limit(limit + 1))
    found = [JobSummary.from_row(row) for row in rows]
    return Listing.of(found, limit, lambda job: f"{job.finished_at:%Y%m%dT%H%M%S.%fZ}_{job.id}")


async def dead_among(pool: Pool, ids: Iterable[UUID | str]) -> list[JobSummary]:
    """Those of the jobs that are dead letters now."""
    wanted = literal([checks.job_id(job_id) for job_id in ids], ARRAY(Uuid()))
    rows = await fetch(pool, _DEAD.where(live_job.c.id == any_(wanted)).order_by(live_job.c.id))
    return [JobSummary.from_row(row) for row in rows]


def _position(after: str) -> tuple[datetime, UUID]:
    moment, _, job_id = after.strip().partition("_")
    try:
        return checks.instant(datetime.fromisoformat(moment), "after"), UUID(job_id)
    except ValueError:
        raise InvalidInput(f"{checks.shown(after)} is not a place in the list. Start from its first page.") from None
