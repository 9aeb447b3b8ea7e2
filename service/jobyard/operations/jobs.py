"""Lists of jobs, and one job in full."""

import time
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from typing import Any
from uuid import UUID

from sqlalchemy import ColumnElement, FromClause, case, false, func, null, select, union_all
from sqlalchemy.sql.compiler import ExpandedState

from jobyard.info import Failure, JobInfo, State
from jobyard.operations.criteria import JobCriteria
from jobyard.operations.job_rows import get_row
from jobyard.operations.limits import Allowance, allowance
from jobyard.operations.payloads import Payloads
from jobyard.operations.reading import DEADLINE, PAGE_SIZE, Listing, among, compiled, fetch, in_state
from jobyard.operations.search import Search
from jobyard.operations.stretches import Place, few_of, stretch_of, tables_of
from jobyard.store.connect.database import Pool, Row
from jobyard.store.expressions import secret_paths
from jobyard.store.schema.tables import live_job
from jobyard.values import checks

QUICK_LOOK = 0.06
LONG_LOOK = 3.0
FIRST_STRETCH = 500
_LONGEST_STRETCH = 32_000
_LARGEST_PREVIEW = 1000


@dataclass(frozen=True)
class JobSummary:
    """A line in a list."""

    id: UUID
    type: str
    queue: str
    state: State
    dead_letter: bool
    locks_group: bool
    waits_for: str | None
    group: str | None
    tags: tuple[str, ...]
    tenant: str | None
    attempt: int
    reason: str | None
    created_at: datetime
    run_at: datetime
    finished_at: datetime | None
    error: Failure | None
    """That of its last attempt, without the traceback."""
    args: Any
    """Masked. None if they, or the job's meta, are too large for a list."""

    @staticmethod
    def columns(jobs: FromClause, *, live: bool = True) -> list[ColumnElement[Any]]:
        error = jobs.c.attempts[-1]["error"]
        small = func.pg_column_size(jobs.c.args) + func.coalesce(func.pg_column_size(jobs.c.meta), 0)
        return [
            *(jobs.c[name] for name in ("id", "group_key", "tags", *_COPIED)),
            (in_state(jobs, "discarded") if live else false()).label("dead_letter"),
            (jobs.c.holds_group if live else false()).label("holds_group"),
            (jobs.c.waits_for if live else null()).label("waits_for"),
            error["type"].astext.label("error_type"),
            error["message"].astext.label("error_message"),
            *(case((small <= _LARGEST_PREVIEW, jobs.c[name])).label(name) for name in ("args", "meta")),
            secret_paths(jobs),
        ]

    @classmethod
    def from_row(cls, row: Row) -> "JobSummary":
        shown = Payloads(row)
        failed = row["error_type"] is not None and row["state"] != "completed"
        return cls(
            **{name: row[name] for name in _COPIED},
            id=UUID(bytes=row["id"].bytes),
            group=row["group_key"],
            tags=tuple(row["tags"] or ()),
            dead_letter=row["dead_letter"],
            waits_for=row["waits_for"],
            locks_group=row["dead_letter"] and row["holds_group"],
            error=shown.failure(Failure(row["error_type"], row["error_message"] or "")) if failed else None,
            args=shown["args"],
        )


_COPIED = ("type", "queue", "state", "tenant", "attempt", "reason", "created_at", "run_at", "finished_at")


async def list_jobs(
    pool: Pool, wanted: JobCriteria, *, after: str | None = None, limit: int = PAGE_SIZE, time_limit: float = LONG_LOOK
) -> Listing[JobSummary]:
    """Newest first or, with a filter by completion, the latest to complete.

    If its time is up before it has `limit` jobs or has seen all, it says how far it looked.
    """
    found = await find_jobs(pool, wanted, after=after, limit=limit, time_limit=time_limit)
    jobs = {job.id: job for job in await get_summaries(pool, found.items, wanted)}
    return Listing([jobs[job_id] for job_id in found.items if job_id in jobs], found.next, found.searched)


async def get_summaries(pool: Pool, ids: list[UUID], wanted: JobCriteria) -> list[JobSummary]:
    """Those of the jobs that still match, oldest first."""
    rows = await fetch(pool, _summaries(wanted), ids=ids) if ids else []
    return sorted(map(JobSummary.from_row, rows), key=lambda job: job.id)


@lru_cache(maxsize=64)
def _summaries(wanted: JobCriteria) -> ExpandedState:
    parts = (
        select(*JobSummary.columns(jobs, live=jobs is live_job)).where(among(jobs.c.id), *wanted.exact(jobs))
        for jobs in tables_of(wanted)
    )
    return compiled(union_all(*parts))


async def find_jobs(
    pool: Pool, wanted: JobCriteria, *, after: str | None = None, limit: int = PAGE_SIZE, time_limit: float = LONG_LOOK
) -> Listing[UUID]:
    """The ids of `list_jobs`. Following `next` until it is None meets each job that matches all along exactly once.

    It walks back a stretch at a time, so no filter can make it run long.
    """
    start = Place.start(wanted, after)
    statement = stretch_of(wanted, await few_of(pool, wanted))
    search = Search(pool, tables_of(wanted), wanted.search) if wanted.search else None
    found: list[Row] = []
    stretch, searched, until = FIRST_STRETCH, 0, time.monotonic() + time_limit

    def listing(last: Row | None, looked_at: int | None = None) -> Listing[UUID]:
        return Listing(
            [UUID(bytes=row["id"].bytes) for row in found[:limit]], str(Place.of(last)) if last else None, looked_at
        )

    while True:
        began, enough = time.monotonic(), limit + 1 - len(found)
        most = stretch if search else enough
        rows = await fetch(pool, statement, start=start.id, ended=start.finished_at, size=stretch, most=most)
        candidates = {row["id"]: row for row in rows if row["candidate"]}
        ids = list(candidates)
        matches, sifted = await search.sift(ids, enough, until) if search else (ids, len(ids))
        found += (candidates[job_id] for job_id in matches)
        if len(found) > limit:
            return listing(found[limit - 1])
        if sifted < len(ids):
            return listing(last := candidates[ids[sifted - 1]], searched + last["place"])
        if not rows or rows[-1]["place"] < stretch:
            return listing(None)
        start, searched = Place.of(rows[-1]), searched + stretch
        if time.monotonic() >= until:
            return listing(rows[-1], searched)
        if time.monotonic() - began < min(time_limit, 1) / 8:
            stretch = min(stretch * 4, _LONGEST_STRETCH)


@dataclass(frozen=True)
class JobDetail:
    info: JobInfo
    """With its arguments, meta, result, progress message and errors masked."""
    seq: int
    holds_group: bool
    lock_on_failure: bool
    worker: str | None
    """The worker that is running it."""
    waits_for: str | None
    """As in `JobInfo`."""
    step: int | None
    limit_key: str | None
    allowance: Allowance | None
    """What its key's limit allows now."""
    unique_key: str | None

    @property
    def locks_group(self) -> bool:
        return self.info.dead_letter and self.holds_group


def masked_info(row: Row) -> JobInfo:
    """From a row of `job_rows`."""
    bare = JobInfo.from_row({**row, "args": "null", "meta": None, "result": None})
    shown = Payloads(row)
    return replace(
        bare,
        args=shown["args"],
        meta=shown["meta"] or {},
        result=shown["result"],
        progress=bare.progress and replace(bare.progress, message=shown.masker.value(bare.progress.message)),
        attempts=tuple(
            replace(
                each,
                error=each.error and shown.failure(each.error),
                snooze_reason=shown.masker.value(each.snooze_reason),
            )
            for each in bare.attempts
        ),
    )


async def get_job_detail(pool: Pool, job_id: UUID | str) -> JobDetail:
    row = await get_row(pool, checks.job_id(job_id), deadline=DEADLINE)
    info = masked_info(row)
    allowed = row["limit_key"] and await allowance(pool, "key", row["limit_key"], row["declared_limit"])
    same = JobDetail.__dataclass_fields__.keys() - {"info", "worker", "allowance"}
    return JobDetail(info=info, worker=row["claimed_by"], allowance=allowed, **{name: row[name] for name in same})
