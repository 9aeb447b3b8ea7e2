"""Concurrency and rate limits, which apply across all workers."""

from dataclasses import KW_ONLY, dataclass
from datetime import timedelta

from jobyard.values import checks
from jobyard.values.stored_options import StoredLimit


@dataclass(frozen=True)
class Limit:
    """Jobs with the same key share one limit, whatever their types and queues.

    A job starts only if its own figures allow it, and the concurrency of the key's running jobs. If it has no rate,
    that of the key's recent starts holds. `limit="key"` is `Limit("key")`, which shares the limit and adds no figures.
    Figures that are set with `Client.limit_key` replace all that jobs carry.
    """

    key: str
    """Any text of up to 1 KiB."""
    _: KW_ONLY
    concurrency: int | None = None
    """How many may run at once."""
    rate: int | None = None
    """How many attempts may start in any stretch of time as long as `per`."""
    per: timedelta = timedelta(seconds=1)
    break_after: int | None = None
    """A circuit breaker. After this many failed attempts in a row, the key starts only one job at a time, at growing
    intervals, until one succeeds."""

    def __post_init__(self) -> None:
        checks.key(self.key, "A limit's key")
        for name in ("concurrency", "rate", "break_after"):
            if getattr(self, name) is not None:
                checks.integer(getattr(self, name), name, 1, 1_000_000_000)
        checks.duration(self.per, "per", zero=False)

    def to_json(self) -> StoredLimit:
        stored: StoredLimit = {"concurrency": self.concurrency, "rate": self.rate, "per": self.per.total_seconds()}
        if self.break_after is not None:
            stored["break_after"] = self.break_after
        return stored
