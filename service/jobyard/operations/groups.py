"""Groups: whose turn it is, and who waits. A group exists for as long as it has a waiting job or a lock."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    FromClause,
    Select,
    Text,
    and_,
    exists,
    func,
    literal,
    select,
    true,
    tuple_,
    union,
)

from jobyard import checks
from jobyard.errors import InvalidInput
from jobyard.operations.jobs import JobSummary
from jobyard.operations.reading import PAGE_SIZE, Listing, fetch, in_state
from jobyard.store.database import Pool
from jobyard.store.tables import live_job

COUNT_CAP = 1000
_MOST_LOCKS_PASSED = 1000


@dataclass(frozen=True)
class Group:
    key: str
    locked: bool
    holder: JobSummary | None
    """The job whose turn it is. In a locked group, the culprit."""
    waiting: int
    waiting_capped: bool
    """Counting stopped at `waiting`, and there are more."""


def in_line(jobs: FromClause) -> ColumnElement[bool]:
    """The job waits for its turn. This is the condition of the index of groups' lines."""
    return and_(jobs.c.group_key.is_not(None), ~jobs.c.holds_group, ~jobs.c.held, jobs.c.finished_at.is_(None))


def is_lock(jobs: FromClause) -> ColumnElement[bool]:
    return and_(jobs.c.holds_group, in_state(jobs, "discarded"))


async def locked_groups(pool: Pool, *, after: str | None = None, limit: int = PAGE_SIZE) -> Listing[Group]:
    """In order of key, as is the next."""
    key = live_job.c.group_key
    keys = select(key.label("key")).where(is_lock(live_job), key > _start(after)).order_by(key).limit(limit + 1)
    return Listing.of(await _describe(pool, keys), limit, lambda group: group.key)


async def open_groups(pool: Pool, *, after: str | None = None, limit: int = PAGE_SIZE) -> Listing[Group]:
    """The groups that are not locked. Where very many locked ones lie between them, a page can be short."""
    key = live_job.c.group_key
    locks = select(key).where(is_lock(live_job), key > _start(after)).order_by(key)
    edge = next((row[0] for row in await fetch(pool, locks.offset(_MOST_LOCKS_PASSED - 1).limit(1))), None)
    within = key <= edge if edge else true()
    held = select(key.label("key")).where(live_job.c.holds_group, ~is_lock(live_job), key > _start(after), within)

    # One step in the index for each group, however long its line.
    def following(previous: Any) -> Any:
        return select(key).where(in_line(live_job), key > previous, within).order_by(key).limit(1).scalar_subquery()

    walk = select(following(_start(after)).label("key")).cte("walk", recursive=True)
    walk = walk.union_all(select(following(walk.c.key)).where(walk.c.key.is_not(None)))
    lined = select(walk.c.key).where(walk.c.key.is_not(None), ~exists().where(key == walk.c.key, is_lock(live_job)))
    both = union(held.order_by(key).limit(limit + 1), lined.limit(limit + 1)).subquery()
    keys = select(both.c.key).order_by(both.c.key).limit(limit + 1)
    listing = Listing.of(await _describe(pool, keys), limit, lambda group: group.key)
    return Listing(listing.items, listing.next or edge)


async def get_group(pool: Pool, key: str) -> Group:
    """A group that has no jobs is simply idle."""
    return (await _describe(pool, select(literal(checks.key(key, "The group"), Text()).label("key"))))[0]


async def backlog(pool: Pool, key: str, *, after: str | None = None, limit: int = PAGE_SIZE) -> Listing[JobSummary]:
    """The line, in the order in which it will run."""
    order = live_job.c.run_at, live_job.c.seq
    line = select(*JobSummary.columns(live_job), live_job.c.seq).where(_line_of(key))
    if after is not None:
        line = line.where(tuple_(*order) > tuple_(*_place_in_line(after)))
    rows = await fetch(pool, line.order_by(*order).limit(limit + 1))
    page = Listing.of(rows, limit, lambda row: f"{row['run_at']:%Y%m%dT%H%M%S.%fZ}_{row['seq']}")
    return Listing([JobSummary.from_row(row) for row in page.items], page.next)


async def backlog_extent(pool: Pool, key: str) -> tuple[int, int | None]:
    """The exact length of the line, and the `up_to_seq` with which cancelling it spares later arrivals."""
    [row] = await fetch(pool, select(func.count(), func.max(live_job.c.seq)).where(_line_of(key)), deadline=30)
    return row[0], row[1]


def _line_of(key: str) -> ColumnElement[bool]:
    return and_(live_job.c.group_key == checks.key(key, "The group"), in_line(live_job))


def _place_in_line(after: str) -> tuple[ColumnElement[datetime], ColumnElement[int]]:
    moment, _, seq = after.strip().partition("_")
    try:
        due, number = datetime.fromisoformat(moment), checks.integer(int(seq), "after", 0, 2**63 - 1)
    except ValueError:
        raise InvalidInput(f"{checks.shown(after)} is not a place in the line. Start from its first page.") from None
    return literal(checks.instant(due, "after")), literal(number, BigInteger())


def _start(after: str | None) -> str:
    return "" if after is None else checks.key(after, "after")


async def _describe(pool: Pool, chosen: Select[Any]) -> list[Group]:
    keys, member = chosen.subquery("chosen"), live_job.alias("member")
    # Ordered, so that the planner reads the line's index and not the table up to the cap.
    line = select(true()).where(member.c.group_key == keys.c.key, in_line(member)).correlate(keys)
    counted = line.order_by(member.c.run_at, member.c.seq).limit(COUNT_CAP + 1).subquery()
    waiting = select(func.count()).select_from(counted).scalar_subquery()
    rows = await fetch(
        pool,
        select(keys.c.key, waiting.label("waiting"), *JobSummary.columns(live_job))
        .select_from(keys.outerjoin(live_job, and_(live_job.c.group_key == keys.c.key, live_job.c.holds_group)))
        .order_by(keys.c.key),
    )
    return [
        Group(
            key=row["key"],
            locked=bool(row["dead_letter"]),
            holder=JobSummary.from_row(row) if row["id"] else None,
            waiting=min(row["waiting"], COUNT_CAP),
            waiting_capped=row["waiting"] > COUNT_CAP,
        )
        for row in rows
    ]
