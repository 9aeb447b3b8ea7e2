"""What time asks for. Every worker does all of it, and the database keeps them out of each other's way."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable

from jobyard.store.database import Pool
from jobyard.telemetry.metrics import WorkerMetrics
from jobyard.worker.heartbeat import Heartbeat
from jobyard.worker.loop import Loop

log = logging.getLogger("jobyard")

_LONGEST_SWEEP_GAP = 2.0
_PRUNE_EVERY = 10.0
_BREATHER = 0.005


class Promoter(Loop):
    """Releases jobs that have come due, expires those that are too late, and passes on groups' turns."""

    name = "promoter"

    def __init__(self, pool: Pool, metrics: WorkerMetrics, poll_interval: float, on_moved: Callable[[], None]) -> None:
        super().__init__()
        self._pool = pool
        self._metrics = metrics
        self._poll_interval = min(poll_interval, 1.0)  # wake_for_job.sql counts on a look every second
        self._on_moved = on_moved

    async def step(self) -> float:
        [(next_in, moved, failed)] = await self._pool.fetch("SELECT * FROM jobyard.advance_jobs()")
        for queue, job_type in failed or ():
            self._metrics.series(queue, job_type).failed += 1
        if moved:
            self._on_moved()
        if next_in == 0:
            return 0
        await asyncio.sleep(_BREATHER)  # A stream of hints then makes batches, not a statement each.
        # Hints are coalesced, so after one bit of work there may be more that is unannounced.
        rest = 10 * _BREATHER if moved else self._poll_interval
        return rest if next_in is None else min(next_in - _BREATHER, rest)


class Rescuer(Loop):
    """Takes jobs back from workers that have gone silent."""

    name = "rescuer"

    def __init__(self, pool: Pool, metrics: WorkerMetrics, heartbeat: Heartbeat, lost_after: float) -> None:
        super().__init__()
        self._pool = pool
        self._metrics = metrics
        self._heartbeat = heartbeat
        self._gap = min(lost_after / 4, _LONGEST_SWEEP_GAP)

    async def step(self) -> float:
        rescued = await self._pool.fetch("SELECT * FROM jobyard.rescue_jobs($1)", self._heartbeat.lease.id)
        for queue, job_type, state in rescued:
            self._metrics.series(queue, job_type).failed += state == "discarded"
        if rescued:
            states = Counter(state for _, _, state in rescued)
            log.warning(
                "Took back %d jobs from a lost worker; %d became dead letters.",
                len(rescued),
                states["discarded"],
            )
        return self._gap


class Pruner(Loop):
    """Rolls counts up into minutes, and drops what is past retention."""

    name = "pruner"

    def __init__(self, pool: Pool) -> None:
        super().__init__()
        self._pool = pool

    async def step(self) -> float:
        await self._pool.fetch("SELECT jobyard.roll_up_stats()")
        await self._pool.fetch("SELECT jobyard.prune_history()")
        return 0 if await self._pool.value("SELECT jobyard.prune_unique_keys()") else _PRUNE_EVERY
