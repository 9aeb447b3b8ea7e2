"""Statements that walk through jobs a stretch at a time, each by the index that suits the criteria.

Any criterion can be checked on the jobs that a walk meets. An index only lets it pass over more that cannot match.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, Literal, TypeAlias
from uuid import UUID

from sqlalchemy import (
    ARRAY,
    BigInteger,
    ColumnElement,
    DateTime,
    FromClause,
    Select,
    Table,
    Uuid,
    and_,
    any_,
    bindparam,
    cast,
    func,
    null,
    select,
    true,
    tuple_,
    union_all,
)
from sqlalchemy.sql.compiler import ExpandedState

from jobyard.errors import InvalidInput
from jobyard.operations.criteria import JobCriteria
from jobyard.operations.reading import LAST_ID, between, compiled, fetch, in_state
from jobyard.operations.search import could_match
from jobyard.store.connect.database import Pool, Row
from jobyard.store.expressions import attempt_end, has_odd_id
from jobyard.store.schema.tables import finished_job, live_job
from jobyard.values import checks

Few: TypeAlias = Literal["tag", "state"] | None

FEW = 5000
FEW_TAGGED = 20_000
_STEP = timedelta(milliseconds=2**16)
"""What the first four bytes of an id count. See the SQL function `has_odd_id`."""
_ROUNDING = timedelta(milliseconds=1)
_EPOCH, _END_OF_TIME = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 6, 1, tzinfo=UTC)
_FIRST_ID = UUID(int=0)


@dataclass(frozen=True)
class Place:
    """Where a list goes on: before this id or, in a list that goes by the time of the end, before both."""

    id: UUID
    finished_at: datetime | None = None

    @classmethod
    def of(cls, row: Row) -> "Place":
        return cls(UUID(bytes=row["id"].bytes), row["finished_at"])

    @classmethod
    def timed(cls, after: str) -> "Place":
        moment, _, job_id = after.strip().partition("_")
        try:
            return cls(UUID(job_id), checks.instant(datetime.fromisoformat(moment), "after"))
        except ValueError:
            raise InvalidInput(
                f"{checks.shown(after)} is not a place in the list. Start from its first page."
            ) from None

    @classmethod
    def start(cls, wanted: JobCriteria, after: str | None) -> "Place":
        if not wanted.by_completion:
            return cls(LAST_ID if after is None else checks.job_id(after))
        return cls(_FIRST_ID, wanted.completed_until or _END_OF_TIME) if after is None else cls.timed(after)

    def __str__(self) -> str:
        return f"{self.finished_at:%Y%m%dT%H%M%S.%fZ}_{self.id}" if self.finished_at else str(self.id)


def tables_of(wanted: JobCriteria) -> list[Table]:
    if wanted.unfinished:
        return [live_job]
    in_history = wanted.by_completion or wanted.state in ("completed", "cancelled")
    return [finished_job] if in_history else [live_job, finished_job]


async def few_of(pool: Pool, wanted: JobCriteria) -> Few:
    """A few jobs among very many would take long to meet by id, so they are all read from their index, and sorted."""
    if wanted.tag and await _count_tagged(pool, tables_of(wanted), wanted.tag, FEW_TAGGED) < FEW_TAGGED:
        return "tag"
    in_its_state = _in_its_state(wanted)
    return "state" if in_its_state is not None and await _count(pool, in_its_state, FEW) < FEW else None


async def is_tag(pool: Pool, text: str) -> bool:
    return await _count_tagged(pool, [live_job, finished_job], text, 1) > 0


async def _count_tagged(pool: Pool, tables: list[Table], tag: str, most: int) -> int:
    return await _count(pool, select(union_all(*(select(_tagged(table, tag)) for table in tables)).subquery()), most)


async def _count(pool: Pool, jobs: Select[Any], most: int) -> int:
    some = jobs.with_only_columns(true(), maintain_column_froms=True).limit(most)
    return int((await fetch(pool, select(func.count()).select_from(some.subquery())))[0][0])


def _tagged(table: Table, tag: str, *more: ColumnElement[Any]) -> FromClause:
    """Planned alone, for all its rows. Under a LIMIT, PostgreSQL would hope to meet a rare tag soon by a scan."""
    return select(table.c.id, *more).where(table.c.tags.contains([tag])).cte().prefix_with("MATERIALIZED")


def _in_its_state(wanted: JobCriteria) -> Select[Any] | None:
    """If one of the workers' indexes holds every live job that can match, those that it holds."""
    job, jobs = live_job.c, select(live_job)
    if wanted.limit_key:
        return jobs.where(job.limit_key == wanted.limit_key)
    match "active" if isinstance(wanted.worker, int) else wanted.state:
        case "active":
            return jobs.where(job.worker_id.is_not(None)).order_by(job.worker_id)
        case "available":
            in_queue = job.queue == wanted.queue if wanted.queue else true()
            return jobs.where(in_state(live_job, "available"), in_queue).order_by(job.queue)
        case "scheduled" | "retryable":
            return jobs.where(in_state(live_job, "scheduled", "retryable")).order_by(job.run_at)
        case "discarded":
            return jobs.where(in_state(live_job, "discarded")).order_by(job.finished_at)
    return None


@lru_cache(maxsize=64)
def stretch_of(wanted: JobCriteria, few: Few) -> ExpandedState:
    """Of the `size` jobs before the place `start` and `ended`, those that may match, and the last in any case.

    It stops reading once it has `most`.
    """
    start, ended = bindparam("start", LAST_ID, Uuid()), bindparam("ended", _END_OF_TIME, DateTime(timezone=True))
    size, most = (bindparam(name, 0, BigInteger()) for name in ("size", "most"))
    timed = wanted.by_completion

    def order(jobs: FromClause) -> list[ColumnElement[Any]]:
        return [jobs.c.finished_at.desc(), jobs.c.id.desc()] if timed else [jobs.c.id.desc()]

    parts = []
    for jobs, candidate, passed in (each for table in tables_of(wanted) for each in _ways(table, wanted, few)):
        before = tuple_(jobs.c.finished_at, jobs.c.id) < tuple_(ended, start) if timed else jobs.c.id < start
        part = select(
            jobs.c.id, (jobs.c.finished_at if timed else null()).label("finished_at"), candidate.label("candidate")
        )
        parts.append(part.where(before, passed).order_by(*order(jobs)).limit(size))
    every = union_all(*parts).subquery()
    place = func.row_number().over(order_by=order(every), rows=(None, 0)).label("place")
    seen = select(every, place).order_by(*order(every)).limit(size).subquery()
    chosen = select(seen).where(seen.c.candidate | (seen.c.place == size))
    return compiled(chosen.order_by(*order(seen)).limit(most))


def _ways(
    table: Table, wanted: JobCriteria, few: Few
) -> list[tuple[FromClause, ColumnElement[bool], ColumnElement[bool]]]:
    """Each is what to read, whether a job may match, and which jobs to meet at all. No job is in two."""

    def may_match(jobs: FromClause) -> ColumnElement[bool]:
        return and_(*wanted.exact(jobs), could_match(jobs, wanted.search or ""))

    if few == "tag" and wanted.tag:
        tagged = _tagged(table, wanted.tag, table.c.finished_at, may_match(table).label("candidate"))
        return [(tagged, true(), tagged.c.candidate)]
    if few == "state" and table is live_job and (in_its_state := _in_its_state(wanted)) is not None:
        # Twice the limit, so that those that came since the count are not cut off.
        some = in_its_state.limit(2 * FEW).subquery("few")
        return [(some, may_match(some), true())]
    return [(table, may_match(table), each) for each in indexed(table, wanted)]


def indexed(table: FromClause, wanted: JobCriteria) -> list[ColumnElement[bool]]:
    """Conditions that an index answers in the order of the walk. Every match meets exactly one of them."""
    job = table.c
    if wanted.parent:
        return [job.parent_id == wanted.parent]
    if wanted.by_completion:  # The walk starts at the other end of the range.
        return [and_(in_state(table, "completed"), *between(job.finished_at, wanted.completed_since, None))]
    if wanted.tenant:
        own, running = job.tenant == wanted.tenant, in_state(table, "active")
        return [own] if table is finished_job else [own & running.is_(each) for each in (True, False)]
    if wanted.by_failure or wanted.by_crash:
        first, last = attempt_end(table, 0), attempt_end(table, -1)
        began = between(first, None, wanted.failed_until or wanted.crashed_until)
        went_on = between(func.greatest(last, job.finished_at), wanted.failed_since or wanted.crashed_since, None)
        return [and_(job.attempts.is_not(None), *began, *went_on)]
    rare_state = table is finished_job and wanted.state in ("cancelled", "discarded")
    state = in_state(table, wanted.state) if rare_state and wanted.state else true()
    if not (wanted.since or wanted.until):
        return [state]
    # Ids begin with the time, so the range is nearly one of ids. The exceptions have an index of their own.
    lowest = _first_id_at(wanted.since - _ROUNDING) if wanted.since else _FIRST_ID
    near = job.id.between(lowest, _first_id_at(wanted.until + _ROUNDING + _STEP) if wanted.until else LAST_ID)
    far = and_(state, near.is_(False), *between(job.created_at, wanted.since, wanted.until))
    if table is finished_job:
        return [state & near, far & has_odd_id(table)]
    claimed = select(func.array_agg(live_job.c.id)).where(live_job.c.worker_id.is_not(None)).correlate(None)
    running = job.worker_id.is_not(None) & (job.id == any_(cast(claimed.scalar_subquery(), ARRAY(Uuid()))))
    return [near, far & job.worker_id.is_(None) & has_odd_id(table), far & running]


def _first_id_at(moment: datetime) -> UUID:
    """The lowest of the step that holds the moment."""
    return UUID(int=max((moment - _EPOCH) // _STEP, 0) << 96)
