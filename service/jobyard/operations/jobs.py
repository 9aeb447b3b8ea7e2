"""Lists of jobs, and one job in full."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import ColumnElement, FromClause, Table, Text, case, cast, false, func, or_, select, true, union_all

from jobyard import checks
from jobyard.errors import NotFound
from jobyard.info import STATES, UNFINISHED, Failure, JobInfo, State
from jobyard.operations import payloads
from jobyard.operations.reading import PAGE_SIZE, Listing, fetch, in_state
from jobyard.store.database import Pool, Row
from jobyard.store.tables import any_job, finished_job, live_job, worker

SEARCH_DEPTH = 100_000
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
    group: str | None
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
            *(jobs.c[name] for name in ("id", "group_key", *_COPIED)),
            (in_state(jobs, "discarded") if live else false()).label("dead_letter"),
            (jobs.c.holds_group if live else false()).label("holds_group"),
            error["type"].astext.label("error_type"),
            error["message"].astext.label("error_message"),
            *(case((small <= _LARGEST_PREVIEW, jobs.c[name])).label(name) for name in ("args", "meta")),
        ]

    @classmethod
    def from_row(cls, row: Row) -> "JobSummary":
        failed = row["error_type"] is not None and row["state"] != "completed"
        return cls(
            **{name: row[name] for name in _COPIED},
            id=UUID(bytes=row["id"].bytes),
            group=row["group_key"],
            dead_letter=row["dead_letter"],
            locks_group=row["dead_letter"] and row["holds_group"],
            error=Failure(row["error_type"], row["error_message"] or "") if failed else None,
            args=payloads.masked(row["args"], row["meta"])[0],
        )


_COPIED = ("type", "queue", "state", "attempt", "reason", "created_at", "run_at", "finished_at")


@dataclass(frozen=True)
class JobFilter:
    """Which jobs. A field that is None matches all."""

    state: str | None = None
    queue: str | None = None
    type: str | None = None
    group: str | None = None
    search: str | None = None
    """The end of an id, or part of a type or a group, in any letter case."""

    @classmethod
    def typed(cls, **given: str | None) -> "JobFilter":
        """Read the fields as people type them, or raise `InvalidInput`. A group's key is taken exactly."""
        state, queue, kind, search = ((given.get(name) or "").strip() for name in ("state", "queue", "type", "search"))
        return cls(
            state=checks.choice(state.lower(), "The state", STATES) if state else None,
            queue=checks.queue_name(queue.lower()) if queue else None,
            type=checks.type_name(kind) if kind else None,
            group=checks.key(given["group"], "The group") if given.get("group") else None,
            search=checks.key(search, "The search") if search else None,
        )

    def beyond_state(self, jobs: Table) -> list[ColumnElement[bool]]:
        exact = {"queue": self.queue, "type": self.type, "group_key": self.group}
        conditions = [jobs.c[name] == value for name, value in exact.items() if value is not None]
        if self.search:
            conditions.append(
                or_(
                    cast(jobs.c.id, Text).endswith(self.search.lower().removeprefix("…"), autoescape=True),
                    jobs.c.type.icontains(self.search, autoescape=True),
                    # In its own collation, C, only ASCII has letter case.
                    jobs.c.group_key.collate("default").icontains(self.search, autoescape=True),
                )
            )
        return conditions


async def list_jobs(
    pool: Pool, wanted: JobFilter, *, after: str | None = None, limit: int = PAGE_SIZE
) -> Listing[JobSummary]:
    """Newest first. One call looks through at most `SEARCH_DEPTH` finished jobs, and says if it stopped there."""
    start = None if after is None else checks.job_id(after)

    def indexed(jobs: Table) -> list[ColumnElement[bool]]:
        return [_having_state(jobs, wanted.state), jobs.c.id < start if start else true()]

    sources = [live_job] if wanted.state not in ("completed", "cancelled") else []
    edge = None
    if wanted.state not in UNFINISHED:
        sources.append(finished_job)
        if wanted.beyond_state(finished_job):
            deepest = select(finished_job.c.id).where(*indexed(finished_job)).order_by(finished_job.c.id.desc())
            rows = await fetch(pool, deepest.offset(SEARCH_DEPTH - 1).limit(2))
            edge = rows[0][0] if len(rows) == 2 else None

    newest = union_all(
        *(
            select(*JobSummary.columns(jobs, live=jobs is live_job))
            .where(*indexed(jobs), *wanted.beyond_state(jobs), jobs.c.id >= edge if edge else true())
            .order_by(jobs.c.id.desc())
            .limit(limit + 1)
            for jobs in sources
        )
    ).subquery()
    rows = await fetch(pool, select(newest).order_by(newest.c.id.desc()).limit(limit + 1))
    listing = Listing.of([JobSummary.from_row(row) for row in rows], limit, lambda job: job.id)
    return Listing(listing.items, str(edge), SEARCH_DEPTH) if edge and not listing.next else listing


def _having_state(jobs: Table, state: str | None) -> ColumnElement[bool]:
    if state == "active":
        return jobs.c.worker_id.is_not(None)  # It means the same, and has an index.
    return in_state(jobs, state) if state else true()


@dataclass(frozen=True)
class JobDetail:
    info: JobInfo
    """With its arguments, meta and result masked."""
    seq: int
    holds_group: bool
    lock_on_failure: bool
    worker: str | None
    """The worker that is running it."""

    @property
    def locks_group(self) -> bool:
        return self.info.dead_letter and self.holds_group


async def get_job(pool: Pool, job_id: UUID | str) -> JobDetail:
    wanted = checks.job_id(job_id)
    runner = select(worker.c.name).where(worker.c.id == any_job.c.worker_id).scalar_subquery()
    rows = await fetch(pool, select(any_job, runner.label("runner")).where(any_job.c.id == wanted))
    if not rows:
        raise NotFound(f"There is no job {wanted}. It may have been deleted, or be past retention.")
    row = rows[0]
    args, meta, result = payloads.masked(row["args"], row["meta"], row["result"])
    bare = JobInfo.from_row({**row, "args": "null", "meta": None, "result": None})
    info = replace(bare, args=args, meta=meta or {}, result=result)
    return JobDetail(info, row["seq"], row["holds_group"], row["lock_on_failure"], row["runner"])
