"""Enqueue batching. Single jobs that arrive together for one queue share a statement and a commit."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from datetime import timedelta
from typing import NamedTuple
from uuid import UUID

from jobyard.concurrency.batcher import LARGEST_ITEM, Batcher
from jobyard.info import Enqueued
from jobyard.operations.reading import now
from jobyard.store.connect.database import Pool
from jobyard.store.enqueue import deadline_for
from jobyard.store.new_job import NewJob
from jobyard.store.offer import Accepted, Offered, offer
from jobyard.telemetry import tracing
from jobyard.workflow import Tree
from jobyard_web.ojs.envelope import Incoming


class _Single(NamedTuple):
    job: NewJob
    given_ids: list[UUID]


class Intake:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._singles = Batcher(self._offer_together)

    async def take(
        self, incoming: Sequence[Incoming], size: int, headers: Mapping[str, str], workflow: Tree[NewJob] | None = None
    ) -> tuple[list[Enqueued], Accepted]:
        """Enqueue the jobs, or the workflow that they are the steps of, all or nothing. It returns once committed."""
        jobs = [each.job for each in incoming]
        if any(each.expires_in is not None for each in incoming):
            moment = await now(self._pool)
            for each in incoming:
                if each.expires_in is not None:
                    each.job.expires_at = moment + timedelta(seconds=each.expires_in)
        given_ids = [job.id for job in jobs if job.id]
        batch = Offered([workflow] if workflow else jobs)
        traced = "traceparent" in headers or "baggage" in headers
        with tracing.continuing(headers, jobs) if traced else nullcontext(), batch.sending():
            # A unique job may have to wait for another producer's transaction, and must hold nobody up.
            if len(jobs) == 1 and not workflow and not jobs[0].on_conflict and size <= LARGEST_ITEM:
                accepted = await self._singles.add(_Single(jobs[0], given_ids), jobs[0].queue)
            else:
                accepted = await offer(self._pool, batch.jobs, given_ids, batch.workflows, deadline_for(batch, size))
            return batch.results(accepted.conflicts), accepted

    async def _offer_together(self, sharing: list[_Single]) -> list[Accepted]:
        given_ids = [job_id for each in sharing for job_id in each.given_ids]
        return [await offer(self._pool, [each.job for each in sharing], given_ids)] * len(sharing)
