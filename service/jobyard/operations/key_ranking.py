"""Limit keys, ranked by their trouble: open breakers, then pauses, then the longest lines."""

from dataclasses import dataclass, replace
from datetime import datetime

from jobyard.operations.controls import Breaker, get_breakers, get_limits, get_pauses
from jobyard.operations.limits import LimitInfo, Pause, figures
from jobyard.operations.reading import holding, now
from jobyard.store import counts
from jobyard.store.connect.database import Pool, Row
from jobyard.values import checks

MOST_RANKED = 250


@dataclass(frozen=True)
class Key:
    name: str
    running: int = 0
    in_line: int = 0
    """The jobs that it holds back."""
    ready: int = 0
    """The due jobs that it has let go, or that no worker has looked at yet."""
    unfinished: int = 0
    oldest_wait_seconds: float = 0
    """Of those that are in line or ready."""
    concurrency: int | None = None
    """In force, whether an operator set it or its jobs carry it. So are the next three."""
    rate: int | None = None
    per: float | None = None
    break_after: int | None = None
    set_limit: LimitInfo | None = None
    """What an operator has set."""
    pause: Pause | None = None
    breaker: Breaker | None = None
    """None unless its last attempt failed."""

    @property
    def words(self) -> str:
        return figures(self.concurrency, self.rate, self.per)

    @property
    def stopped(self) -> bool:
        return bool(self.pause or (self.breaker and self.breaker.opened_at))

    @property
    def state(self) -> str:
        if self.stopped:
            return "paused" if self.pause else "breaker open"
        return (
            "holding back" if self.in_line else "failing" if self.breaker else "flowing" if self.unfinished else "idle"
        )


@dataclass(frozen=True)
class KeyRanking:
    keys: list[Key]
    total: int


async def rank_keys(pool: Pool, search: str | None = None, most: int = MOST_RANKED) -> KeyRanking:
    """Of those whose names hold `search`, in any letter case. It takes a pass over the live jobs that have a key."""
    return await _rank(pool, None, holding(search), most)


async def describe_key(pool: Pool, name: str) -> Key:
    """Any name has an answer, because a key can be paused or limited before its first job."""
    found = await _rank(pool, checks.key(name, "The key"), None, 1)
    return found.keys[0] if found.keys else Key(name)


async def with_controls(pool: Pool, keys: list[Key]) -> list[Key]:
    """With the pauses, breakers and limits of this moment. Those are cheap to read, so a cache need not age them."""
    names = [each.name for each in keys]
    pauses, limits = await get_pauses(pool, "key", names), await get_limits(pool, "key", names)
    breakers = await get_breakers(pool, names)
    return [
        replace(each, pause=pauses.get(each.name), set_limit=limits.get(each.name), breaker=breakers.get(each.name))
        for each in keys
    ]


async def _rank(pool: Pool, named: str | None, pattern: str | None, most: int) -> KeyRanking:
    rows, moment = await counts.rank_keys(pool, named, pattern, most), await now(pool)
    return KeyRanking(await with_controls(pool, [_key(row, moment) for row in rows]), rows[0]["in_all"] if rows else 0)


def _key(row: Row, moment: datetime) -> Key:
    fields = {name: value for name, value in row.items() if name in Key.__dataclass_fields__}
    return Key(**fields, oldest_wait_seconds=max((moment - (row["oldest"] or moment)).total_seconds(), 0))
