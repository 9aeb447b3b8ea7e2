"""Limits, pauses and bounds that operators have set on queues and keys."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import select

from jobyard.errors import InvalidInput
from jobyard.limit import Limit
from jobyard.operations.reading import PAGE_SIZE, Listing, fetch
from jobyard.security.masking import mask
from jobyard.store.actions import Scope
from jobyard.store.connect.database import Pool, Row
from jobyard.store.limits import limit_room
from jobyard.store.schema.tables import current_pause, job_limit
from jobyard.values import checks
from jobyard.values.durations import format_duration, parse_duration
from jobyard.values.parsers import whole_number


@dataclass(frozen=True)
class Pause:
    at: datetime
    until: datetime | None
    by: str | None
    reason: str | None

    @classmethod
    def from_row(cls, row: Row) -> "Pause | None":
        """Read a row of `tables.queue`."""
        if row["paused_at"] is None:
            return None
        return cls(row["paused_at"], row["paused_until"], row["paused_by"], mask(row["pause_reason"]))


@dataclass(frozen=True)
class Bound:
    """The number of unfinished jobs at which a queue refuses HTTP producers."""

    max_depth: int
    warning_threshold: float


@dataclass(frozen=True)
class Allowance:
    limit: Limit
    room: int
    """How many more jobs it lets start now."""
    frees_at: datetime | None
    """If its rate is used up, when it allows another start."""


@dataclass(frozen=True)
class LimitInfo:
    scope: str
    name: str
    concurrency: int | None
    rate: int | None
    per: float
    """Seconds."""
    weight: float | None = None
    break_after: int | None = None

    @property
    def words(self) -> str:
        return figures(self.concurrency, self.rate, self.per, self.weight, self.break_after)

    @property
    def seen(self) -> tuple[float | None, ...]:
        """As `set_limit` takes it."""
        return self.concurrency, self.rate, self.per, self.weight, self.break_after


def figures(
    concurrency: int | None,
    rate: int | None,
    per: float | None,
    weight: float | None = None,
    break_after: int | None = None,
) -> str:
    parts = [
        f"{concurrency:,} at once" if concurrency else None,
        f"{rate:,} start{'s' * (rate > 1)} in {format_duration(per or 1)}" if rate else None,
        f"a weight of {weight:,.10g}" if weight else None,
        f"{break_after:,} failure{'s' * (break_after > 1)} in a row" if break_after else None,
    ]
    return " and ".join(filter(None, parts))


def typed_limit(
    name: str,
    concurrency: str | None,
    rate: str | None,
    per: str | None,
    break_after: str | None = None,
    *,
    weighted: bool = False,
) -> Limit:
    """A limit as people type it. With no figures it would remove the one in force, so that is refused."""
    if not (concurrency or rate or break_after or weighted):
        raise InvalidInput("A limit needs a concurrency, a rate or both.")
    number = whole_number(1, 1_000_000_000)
    return Limit(
        name,
        concurrency=number(concurrency, "The concurrency") if concurrency else None,
        rate=number(rate, "The rate") if rate else None,
        per=parse_duration(per, "The rate's period") if per and rate else timedelta(seconds=1),
        break_after=number(break_after, "The number of failures") if break_after else None,
    )


def typed_weight(typed: str | None) -> float | None:
    if not typed:
        return None
    try:
        return checks.weight(float(typed))
    except ValueError:
        return checks.weight(typed)


def limit_from(name: str, row: Row) -> Limit:
    per = timedelta(seconds=row.get("per") or 1)
    return Limit(name, concurrency=row.get("concurrency"), rate=row.get("rate"), per=per)


async def allowance(pool: Pool, scope: Scope, name: str, declared: str | None = None) -> Allowance | None:
    """None if no limit applies. `declared` is the JSON of the limit that a key's job carries."""
    room, frees_at, concurrency, rate, per = await limit_room(pool, scope, name, declared)
    if room is None:
        return None
    return Allowance(Limit(name, concurrency=concurrency, rate=rate, per=per or timedelta(seconds=1)), room, frees_at)


async def list_limits(pool: Pool, *, after: str | None = None, limit: int = PAGE_SIZE) -> Listing[LimitInfo]:
    """Those of queues first, by name."""
    place = job_limit.c.scope.desc(), job_limit.c.name
    query = select(job_limit).order_by(*place).limit(limit + 1)
    if after is not None:
        scope, _, name = checks.text(after, "after").partition(":")
        query = query.where((job_limit.c.scope < scope) | ((job_limit.c.scope == scope) & (job_limit.c.name > name)))
    return Listing.of([LimitInfo(**row) for row in await fetch(pool, query)], limit, lambda it: f"{it.scope}:{it.name}")


async def get_limit(pool: Pool, scope: str, name: str) -> LimitInfo | None:
    rows = await fetch(pool, select(job_limit).where(job_limit.c.scope == scope, job_limit.c.name == name))
    return LimitInfo(**rows[0]) if rows else None


async def list_bounds(pool: Pool) -> dict[str, Bound]:
    """By queue."""
    rows = await pool.fetch("SELECT name, max_depth, warning_threshold FROM jobyard.queue_bound")
    return {name: Bound(*rest) for name, *rest in rows}


async def get_pause(pool: Pool, name: str, scope: str = "queue") -> Pause | None:
    """The pause that is in force on a queue, a tenant or a key."""
    query = select(current_pause, current_pause.c.reason.label("pause_reason"))
    rows = await fetch(pool, query.where(current_pause.c.scope == scope, current_pause.c.name == name))
    return Pause.from_row(rows[0]) if rows else None
