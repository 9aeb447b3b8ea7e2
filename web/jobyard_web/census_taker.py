"""Counts the jobs in the background, so that no request waits for a pass over very many."""

import time

from jobyard.operations.census import Census, take_census
from jobyard.store.database import Pool
from jobyard.worker.loop import Loop

_REST = 30
_SHORTEST_REST = 2.0
_WATCHED_FOR = 600.0


class CensusTaker(Loop):
    """Counts a large table while somebody is looking, and rests 30 times as long as each count took."""

    name = "census"
    extra_patience = 900.0

    def __init__(self, pool: Pool) -> None:
        super().__init__()
        self._pool = pool
        self._census: Census | None = None
        self._watched_until = self._next_at = 0.0

    def latest(self) -> Census | None:
        """It never waits. Asking is what keeps the counts coming."""
        self._watched_until = time.monotonic() + _WATCHED_FOR
        self.wake()
        return self._census

    def forget(self) -> None:
        """The table is small enough to count on demand."""
        self._census, self._watched_until = None, 0

    async def step(self) -> float:
        began = time.monotonic()
        if began < self._next_at:
            return self._next_at - began
        if began > self._watched_until:
            self._census = None
            return _WATCHED_FOR
        try:
            self._census = await take_census(self._pool)
        finally:
            self._next_at = time.monotonic() + max(_REST * (time.monotonic() - began), _SHORTEST_REST)
        return 0
