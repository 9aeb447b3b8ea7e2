"""Limit keys, and how much of each key's limit is in use."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from jobyard.store.connect.database import Pool
from jobyard.store.limits import key_usage

_KEYS = """
    SELECT name AS key FROM jobyard.job_limit WHERE scope = 'key'
    UNION SELECT limit_key FROM jobyard.live_job WHERE limit_key IS NOT NULL"""
_PAGE = f"WITH keys AS ({_KEYS}) SELECT count(*), ARRAY(SELECT key FROM keys ORDER BY key LIMIT $1 OFFSET $2) FROM keys"


@dataclass(frozen=True)
class KeyUsage:
    key: str
    concurrency: int | None
    rate: int | None
    per: float | None
    """Seconds."""
    active: int
    waiting: int
    """The jobs that only a worker or the limit keeps from starting."""
    starts: int
    """In the last `per` seconds."""
    frees_at: datetime | None
    """When the oldest of those starts no longer counts."""


async def list_keys(pool: Pool, *, limit: int, offset: int) -> tuple[list[KeyUsage], int]:
    """A page of the keys that operators have set or that live jobs name, and how many there are."""
    [(total, keys)] = await pool.fetch(_PAGE, limit, offset)
    return await _usage(pool, keys), total


async def get_key(pool: Pool, key: str) -> KeyUsage | None:
    return next(iter(await _usage(pool, [key])), None)


async def _usage(pool: Pool, keys: Sequence[str]) -> list[KeyUsage]:
    return [KeyUsage(**row) for row in await key_usage(pool, keys)]
