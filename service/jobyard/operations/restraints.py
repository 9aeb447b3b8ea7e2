"""Tenants and keys that verdicts name: those that are stopped, and those with the most waiting jobs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from jobyard.limit import Limit
from jobyard.operations.controls import brief_error
from jobyard.operations.job_rows import get_rows
from jobyard.operations.limits import allowance
from jobyard.operations.objectives import DEFAULT_OBJECTIVE
from jobyard.operations.payloads import Payloads
from jobyard.security.masking import Masker
from jobyard.store import counts
from jobyard.store.connect.database import Pool, Row

MOST_NAMED = 20
_MOST_COUNTED = 1000
ROUTINE = timedelta(minutes=5)
"""A pause that a handler asked for is no trouble until it has lasted this long."""


@dataclass(frozen=True)
class Name:
    shown: str
    """Masked, because a key is often made from an argument, and a verdict is sent to other systems."""
    exact: str | None
    """For a link. None if some of it is masked."""
    job: UUID | None
    """For a key, one of its jobs."""


@dataclass(frozen=True)
class Stoppage:
    cause: str
    """`tenant_paused`, `key_paused` or `breaker`."""
    name: Name
    since: datetime
    until: datetime | None
    """The end of a pause, or a breaker's next probe."""
    by: str | None
    why: str | None
    """A pause's reason, or a breaker's last error."""
    failures: int | None
    jobs: int
    """The due ones. Unless it is `exact`, there may be more."""
    exact: bool
    in_all: int
    """How many there are with this cause. Only the oldest `MOST_NAMED` are read."""


@dataclass(frozen=True)
class Longest:
    """The tenant or key that has the most of some waiting jobs in a queue. Waits are in seconds."""

    name: Name | None
    """None stands for the jobs that have no tenant."""
    jobs: int
    wait: float
    others: int
    """How many other tenants or keys have such jobs."""
    others_wait: float
    limit: Limit | None


async def read_stoppages(pool: Pool) -> list[Stoppage]:
    rows = await counts.stoppages(pool, MOST_NAMED, _MOST_COUNTED, ROUTINE)
    found = []
    for row, job in zip(rows, await _jobs(pool, rows), strict=True):
        masker = _masker(job)
        copied = {name: row[name] for name in Stoppage.__dataclass_fields__.keys() - {"name", "why"}}
        why = masker.value(brief_error(row["why"]) if row["cause"] == "breaker" else row["why"])
        found.append(Stoppage(**copied, name=_name(row["name"], job, masker), why=why))
    return found


async def longest_waits(pool: Pool, waits: Mapping[str, float], now: datetime) -> dict[tuple[str, str], Longest]:
    """By queue, and by `backlog`, `tenant_limit` or `key_limit`.

    It takes another pass over the jobs of each queue whose wait is past its objective, and leaves out the rest.
    """
    rows = await counts.longest_waits(pool, waits, DEFAULT_OBJECTIVE, now) if waits else []
    found = {}
    for row, job in zip(rows, await _jobs(pool, rows), strict=True):
        allowed = None
        if row["standing"]:
            scope = row["standing"].removesuffix("_limit")
            allowed = await allowance(pool, scope, row["name"], job["declared_limit"] if job else None)
        if row["standing"] == "key_limit" and not job:  # Its line has just gone, and with it what would mask its name.
            continue
        found[row["queue"], row["standing"] or "backlog"] = Longest(
            name=_name(row["name"], job, _masker(job)) if row["name"] else None,
            jobs=row["jobs"],
            wait=(now - row["oldest"]).total_seconds(),
            others=row["others"],
            others_wait=(now - (row["others_oldest"] or now)).total_seconds(),
            limit=allowed.limit if allowed and (allowed.limit.concurrency or allowed.limit.rate) else None,
        )
    return found


async def _jobs(pool: Pool, rows: Sequence[Row]) -> list[Row | None]:
    ids = [row["job_id"] and UUID(bytes=row["job_id"].bytes) for row in rows]
    jobs = await get_rows(pool, [*filter(None, ids)])
    return [jobs.get(job_id) for job_id in ids]


def _masker(job: Row | None) -> Masker:
    return Payloads(job).masker if job else Masker()


def _name(name: str, job: Row | None, masker: Masker) -> Name:
    shown = masker.text(name)
    return Name(shown, name if shown == name else None, UUID(bytes=job["id"].bytes) if job else None)
