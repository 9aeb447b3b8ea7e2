"""Promoter: the loop that releases due and woken jobs, and moves groups, workflows and limits on."""

import asyncio
from collections.abc import Callable
from functools import partial
from math import inf
from time import monotonic
from uuid import UUID

from jobyard.concurrency.chore import RETRY_AFTER, Chore
from jobyard.concurrency.loop import Loop
from jobyard.errors import DatabaseError, DatabaseUnavailable
from jobyard.events import Event
from jobyard.store import upkeep
from jobyard.store.connect.database import Pool
from jobyard.store.outcomes import rescue_event
from jobyard.telemetry.announcer import Announcer
from jobyard.telemetry.dead_letters import report_dead_letter
from jobyard.telemetry.metrics import WorkerMetrics
from jobyard.upkeep.http_attempts import HttpAttempts

_SHORTEST_REST = 0.005
_BATCH = 2000
_FULL_LOOK_SHARE = 0.03
_TIME_TO_COMMIT = 0.1


class Promoter(Loop):
    """It also expires late jobs, and ends the attempts of HTTP workers whose leases have run out."""

    name = "promoter"

    def __init__(
        self,
        pool: Pool,
        metrics: WorkerMetrics,
        announcer: Announcer,
        poll_interval: float,
        on_moved: Callable[[], None],
        lateness: Callable[[], float] = lambda: 0.0,
    ) -> None:
        super().__init__()
        self._pool = pool
        self._metrics = metrics
        self._announcer = announcer
        self._poll_interval = min(poll_interval, 1.0)  # wake_for_job.sql counts on a look every second
        self._on_moved = on_moved
        self._lateness = lateness
        """For how many seconds it leaves what comes due to its worker's peers."""
        self._http_attempts = HttpAttempts(pool, metrics)
        self._one_at_a_time = asyncio.Lock()
        self._last_workflow: UUID | None = None
        self._all_wakeups_at = self._caught_up_at = 0.0
        self._of_jobs = [Chore(what, _BATCH) for what in ("expire jobs", "release due jobs", "pass groups' turns on")]
        self._leases = Chore("end HTTP workers' attempts")
        self._workflows = Chore("move workflows on", _BATCH)
        self._limits = Chore("move limits on", 200)
        self._deferred = Chore("finish deferred enqueues", 20)
        self.chores = [*self._of_jobs, self._deferred, self._leases, self._workflows, self._limits]

    async def step(self) -> float:
        moved, next_in = await self.advance()
        if next_in == 0:
            return 0
        await asyncio.sleep(_SHORTEST_REST)  # A stream of hints then makes batches, not a statement each.
        # Hints are coalesced, so after one bit of work there may be more that is unannounced.
        return min(next_in - _SHORTEST_REST, 10 * _SHORTEST_REST if moved else self._poll_interval)

    async def advance(self, *, at_once: bool = False) -> tuple[bool, float]:
        """Do one round. Returns whether it moved anything, and the seconds until there is more to do.

        `at_once` is for a caller that gives up if nothing moves. Workers then get no time to take a key's earlier jobs.
        """
        async with self._one_at_a_time:
            advances = await self._advance_jobs()
            moved = any(each.moved for each in advances)
            waits = [each.due_in and each.due_in + self._lateness() for each in advances]
            for chore, wanted, work in (
                (self._deferred, [each.any_deferred for each in advances], self._enqueue_deferred),
                (self._leases, [each.any_lapsed for each in advances], self._expire_leases),
                (self._workflows, [each.any_steps for each in advances], self._advance_workflows),
                (self._limits, [each.any_limits for each in advances], partial(self._advance_limits, at_once)),
            ):
                if (any(wanted) or not advances or chore.failing) and chore.due:
                    with chore.trying():
                        wait, did = await work()
                        moved |= did
                        waits.append(wait)
        if moved:
            self._on_moved()
        waits += [RETRY_AFTER / chore.most for chore in self.chores if chore.failing]
        return moved, min((wait for wait in waits if wait is not None), default=inf)

    async def _advance_jobs(self) -> list[upkeep.Advance]:
        """One statement does three chores. If it is refused, or one of them is failing, each gets its own."""
        advances = []
        if not any(chore.failing for chore in self._of_jobs):
            try:
                advances.append(await upkeep.advance_jobs(self._pool, *(chore.most for chore in self._of_jobs)))
            except DatabaseError as error:
                for chore in self._of_jobs:
                    chore.shrink(chore.most)
                if isinstance(error, DatabaseUnavailable):
                    raise
            else:
                for chore in self._of_jobs:
                    chore.grow()
        for chore in () if advances else self._of_jobs:
            if chore.due:
                with chore.trying() as most:
                    sizes = (most if each is chore else 0 for each in self._of_jobs)
                    advances.append(await upkeep.advance_jobs(self._pool, *sizes))
        for job_id, queue, job_type, failure in (job for advance in advances for job in advance.failed):
            report_dead_letter(job_id, job_type, queue, "expired after it had run", failure, kind="Expired")
            self._metrics.series(queue, job_type).count("job.failed")
            self._announcer.announce(Event("job.failed", job_id, job_type, queue))
        return advances

    async def _enqueue_deferred(self) -> tuple[float | None, bool]:
        moved = await upkeep.enqueue_deferred(self._pool, self._deferred.most)
        return 0 if moved else None, moved

    async def _expire_leases(self) -> tuple[float | None, bool]:
        expired = await self._http_attempts.expire()
        for job, settled in expired:
            about = UUID(bytes=job["id"].bytes), job["type"], job["queue"]
            self._announcer.announce(Event(rescue_event(settled.state), *about))
        return 0 if expired else None, bool(expired)

    async def _advance_workflows(self) -> tuple[float | None, bool]:
        after = self._last_workflow
        self._last_workflow, stepped = await upkeep.advance_workflows(self._pool, after, self._workflows.most)
        # Released steps may be waiting for a group's turn, and a full batch leaves events behind.
        return 0 if self._last_workflow or after else 2 * _SHORTEST_REST, stepped

    async def _advance_limits(self, at_once: bool) -> tuple[float | None, bool]:
        """A look at all wake-ups passes the dead ones that an old snapshot keeps, so it gets little of the time.

        The other looks go back to just before the last one. They miss only what was slow to commit.
        """
        began = monotonic()
        at_all = at_once or began >= self._all_wakeups_at
        look_back = None if at_all else began - self._caught_up_at + _TIME_TO_COMMIT
        wait, moved = await upkeep.advance_limits(self._pool, self._limits.most, at_once, look_back)
        if wait != 0:
            self._caught_up_at = began
            if at_all:
                self._all_wakeups_at = began + min((monotonic() - began) / _FULL_LOOK_SHARE, self._poll_interval)
        return wait if at_all else min(inf if wait is None else wait, self._all_wakeups_at - began), moved
