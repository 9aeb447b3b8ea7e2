"""Jobs that failed for good, and their causes."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID

from sqlalchemy import ColumnElement, FromClause, func, select, true, tuple_

from jobyard import checks
from jobyard.errors import InvalidInput
from jobyard.operations.jobs import JobFilter, JobSummary
from jobyard.operations.reading import PAGE_SIZE, Listing, fetch, in_state
from jobyard.store.database import Pool
from jobyard.store.tables import live_job

MOST_CAUSES = 20
_LATEST_FIRST = live_job.c.finished_at.desc(), live_job.c.id.desc()


@dataclass(frozen=True)
class DeadFilter:
    """Which dead letters. Its search reads ids, types, groups, errors and trace ids, but not arguments."""

    jobs: JobFilter = field(default_factory=JobFilter)
    fingerprint: str | None = None
    locks: bool = False
    """Only those that lock a group."""

    @classmethod
    def typed(cls, jobs: JobFilter, fingerprint: str | None, locks: bool) -> "DeadFilter":
        cause = (fingerprint or "").strip().lower()
        if cause and not re.fullmatch("[0-9a-f]{12}", cause):
            raise InvalidInput(f"{checks.shown(fingerprint)} is not a fingerprint. Copy one from the list of causes.")
        return cls(jobs, cause or None, locks)

    def to_json(self) -> dict[str, str]:
        own = {"fingerprint": self.fingerprint, "locks": "yes" if self.locks else None}
        return {name: value for name, value in (own | self.jobs.to_json()).items() if value and name != "state"}

    def conditions(self, jobs: FromClause) -> list[ColumnElement[bool]]:
        return [
            in_state(jobs, "discarded"),
            jobs.c.fingerprint == self.fingerprint if self.fingerprint else true(),
            jobs.c.holds_group if self.locks else true(),
            *self.jobs.beyond_state(jobs),
        ]


@dataclass(frozen=True)
class Cause:
    """Dead letters with the same error type, message but for numbers and ids, and place in the application."""

    fingerprint: str
    count: int
    locks: int
    """How many of them lock a group."""
    first_at: datetime
    last_at: datetime
    one_type: bool
    one_queue: bool
    place: str
    """The top frame in the application or, if there is none, the job's type."""
    latest: JobSummary


@dataclass(frozen=True)
class Causes:
    items: list[Cause]
    """The most common first."""
    causes: int
    dead_letters: int
    """Like `causes`, it counts what `items` has no room for."""


async def list_causes(pool: Pool, wanted: DeadFilter, *, limit: int = MOST_CAUSES) -> Causes:
    """Without a search or a group, it counts in an index and reads one job for each cause that it returns."""
    job = live_job.c
    counted = (
        select(
            job.fingerprint,
            func.count().label("count"),
            func.count().filter(job.holds_group).label("locks"),
            func.min(job.finished_at).label("first_at"),
            func.max(job.finished_at).label("last_at"),
            *((func.min(job[name]) == func.max(job[name])).label(f"one_{name}") for name in ("type", "queue")),
            func.count().over().label("causes"),
            func.sum(func.count()).over().label("dead_letters"),
        )
        .where(*wanted.conditions(live_job))
        .group_by(job.fingerprint)
        .order_by(func.count().desc(), job.fingerprint)
        .limit(limit)
        .subquery("counted")
    )
    dead = live_job.alias("dead")
    place = func.jobyard.failure_cause(dead.c.type, dead.c.attempts, dead.c.reason).table_valued("place")
    latest = (
        select(*JobSummary.columns(dead), select(place.c.place).scalar_subquery().label("place"))
        .where(*wanted.conditions(dead), dead.c.fingerprint == counted.c.fingerprint)
        .where(dead.c.finished_at == counted.c.last_at)
        .order_by(dead.c.id.desc())
        .limit(1)
        .lateral("latest")
    )
    both = select(counted, latest).join_from(counted, latest, true())
    rows = await fetch(pool, both.order_by(counted.c["count"].desc(), counted.c.fingerprint), deadline=15)
    copied = Cause.__dataclass_fields__.keys() - {"latest"}
    items = [Cause(**{name: row[name] for name in copied}, latest=JobSummary.from_row(row)) for row in rows]
    return Causes(items, rows[0]["causes"], int(rows[0]["dead_letters"])) if rows else Causes([], 0, 0)


async def list_dead_letters(
    pool: Pool, wanted: DeadFilter, *, after: str | None = None, limit: int = PAGE_SIZE
) -> Listing[JobSummary]:
    """The latest failure first."""
    query = select(*JobSummary.columns(live_job)).where(*wanted.conditions(live_job))
    if after is not None:
        query = query.where(tuple_(live_job.c.finished_at, live_job.c.id) < _position(after))
    rows = await fetch(pool, query.order_by(*_LATEST_FIRST).limit(limit + 1), deadline=15)
    found = [JobSummary.from_row(row) for row in rows]
    return Listing.of(found, limit, lambda job: f"{job.finished_at:%Y%m%dT%H%M%S.%fZ}_{job.id}")


def _position(after: str) -> tuple[datetime, UUID]:
    moment, _, job_id = after.strip().partition("_")
    try:
        return checks.instant(datetime.fromisoformat(moment), "after"), UUID(job_id)
    except ValueError:
        raise InvalidInput(f"{checks.shown(after)} is not a place in the list. Start from its first page.") from None
