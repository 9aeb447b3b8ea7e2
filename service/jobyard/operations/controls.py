"""The pauses, set limits and breakers of some tenants or keys, by name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from sqlalchemy import select

from jobyard.operations.limits import LimitInfo, Pause
from jobyard.operations.reading import among, fetch
from jobyard.security.masking import mask
from jobyard.store.connect.database import Pool
from jobyard.store.schema.tables import breaker, current_pause, job_limit


@dataclass(frozen=True)
class Breaker:
    failures: int
    """In a row."""
    break_after: int
    failed_at: datetime
    last_error: str | None
    job_id: UUID
    """The job that had that error."""
    opened_at: datetime | None
    """None while it is closed, as is the next."""
    next_probe_at: datetime | None
    probes: int
    """That have failed since it opened."""


def brief_error(error: str | None) -> str | None:
    """A breaker's last error, without the module of its type."""
    return error and re.sub(r"^(?:\w+\.)+(?=\w+(?::|$))", "", error)


async def get_pauses(pool: Pool, scope: str, names: Sequence[str]) -> dict[str, Pause]:
    """Those that are in force."""
    pause = current_pause.c
    found = select(*pause["name", "paused_at", "paused_until", "paused_by", "reason"]).where(pause.scope == scope)
    rows = await fetch(pool, found.where(among(pause.name, names)))
    return {name: Pause(at, until, by, mask(reason)) for name, at, until, by, reason in rows}


async def get_limits(pool: Pool, scope: str, names: Sequence[str]) -> dict[str, LimitInfo]:
    rows = await fetch(pool, select(job_limit).where(job_limit.c.scope == scope, among(job_limit.c.name, names)))
    return {row["name"]: LimitInfo(**row) for row in rows}


async def get_breakers(pool: Pool, keys: Sequence[str]) -> dict[str, Breaker]:
    """Of the keys whose last attempt failed."""
    found = {}
    for row in await fetch(pool, select(breaker).where(among(breaker.c.key, keys))):
        read = {"last_error": mask(brief_error(row["last_error"])), "job_id": UUID(bytes=row["job_id"].bytes)}
        found[row["key"]] = Breaker(**{name: row[name] for name in Breaker.__dataclass_fields__} | read)
    return found
