"""Enqueue jobs, look them up, and act on them."""

from collections.abc import Iterable
from functools import cached_property
from typing import Self
from uuid import UUID

import msgspec

from jobyard import checks, settings
from jobyard.errors import InvalidInput
from jobyard.info import Enqueued, JobInfo
from jobyard.job import Call
from jobyard.schedule.remote import Schedules
from jobyard.store import actions
from jobyard.store.address import Address
from jobyard.store.database import Database, Pool
from jobyard.store.enqueue import MAX_BATCH_BYTES, enqueue_alone, enqueue_within
from jobyard.store.new_job import NewJob, describe, new_ids
from jobyard.telemetry import tracing

_ENVELOPE_BYTES = 128


class Client:
    """A pool of connections to jobyard's database, for any number of tasks on one event loop.

    `url` defaults to `JOBYARD_DATABASE_URL`, else `DATABASE_URL`. Connections are made as they are needed,
    and again after an outage. `async with` also checks the database and the schema on the way in.
    """

    def __init__(self, url: str | None = None, *, schema: str | None = None, pool_size: int = 10) -> None:
        self._address = None if url is None else Address.parse(url)
        self._schema = settings.SCHEMA.get(schema)
        self._pool_size = checks.integer(pool_size, "pool_size", 1, 1000)

    async def __aenter__(self) -> Self:
        try:
            await self._pool.check_schema()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        if pool := self.__dict__.pop("_pool", None):
            pool.close()

    async def enqueue(self, call: Call, *, conn: object = None) -> Enqueued:
        """Add a job. It is committed by the time this returns, unless `conn` is given.

        With `conn`, an asyncpg connection or SQLAlchemy's `AsyncSession` or `AsyncConnection`, the job
        commits or rolls back with the caller's transaction. Bad input never reaches that transaction.
        """
        return (await self.enqueue_many([call], conn=conn))[0]

    async def enqueue_many(self, calls: Iterable[Call], *, conn: object = None) -> list[Enqueued]:
        """Add all of the jobs or none, in order, with one statement of up to 256 MiB."""
        jobs = _describe_all(calls)
        if not jobs:
            return []
        with tracing.enqueue_span(jobs):
            if conn is None:
                return await enqueue_alone(self._pool, jobs)
            return await enqueue_within(conn, self._schema, jobs)

    async def get(self, job_id: UUID | str) -> JobInfo:
        """Look a job up, live or finished. Raises `NotFound`."""
        return await actions.get_job(self._pool, job_id)

    async def retry(self, job_id: UUID | str) -> None:
        """Run a job now: a dead letter, a cancelled or expired job, or one that is waiting for its time.

        A finished one keeps its id and its record, and gets all its attempts again.
        A completed job is never run again: that raises `WrongState`.
        """
        await actions.retry_job(self._pool, job_id)

    async def cancel(self, job_id: UUID | str) -> None:
        """Cancel a waiting job at once, or tell a running one to stop.

        A running job stays `active` until its handler has ended. Raises `WrongState` for a finished job.
        """
        await actions.cancel_job(self._pool, job_id)

    async def cancel_by_key(self, key: str | Call) -> list[UUID]:
        """Cancel the unfinished jobs with this unique key, or with the one that this call would have."""
        if not isinstance(key, Call):
            return await actions.cancel_by_key(self._pool, checks.key(key, "The unique key"), None)
        job = describe(key)
        if job.on_conflict is None:
            raise InvalidInput(f"This call to {job.type} has no unique key. Give it the same unique= option.")
        return await actions.cancel_by_key(self._pool, job.unique_key, msgspec.json.encode(job.unique_by).decode())

    async def delete(self, job_id: UUID | str) -> None:
        """Delete a dead letter for good. If it had locked its group, the group goes on."""
        await actions.delete_dead_letter(self._pool, job_id)

    async def pause(self, queue: str) -> None:
        """Stop workers from starting the queue's jobs. Running jobs finish, and enqueueing still works."""
        await actions.pause_queue(self._pool, queue)

    async def resume(self, queue: str) -> None:
        await actions.resume_queue(self._pool, queue)

    async def retry_group(self, group: str) -> UUID:
        """Run the job that locked a group again, ahead of those behind it. Returns its id."""
        return await actions.unlock_group(self._pool, group, retry=True)

    async def unlock_group(self, group: str) -> UUID:
        """Let a locked group go on without the job that locked it, which stays a dead letter. Returns its id."""
        return await actions.unlock_group(self._pool, group, retry=False)

    async def cancel_backlog(self, group: str) -> int:
        """Cancel every job that waits for its turn in a group, and return how many. A lock stays."""
        return await actions.cancel_backlog(self._pool, group)

    @property
    def schedules(self) -> Schedules:
        """Create, list, pause, run and delete schedules."""
        return Schedules(self._pool)

    @cached_property
    def _pool(self) -> Pool:
        return Pool(Database(self._address or Address.parse(None), self._schema), "client", self._pool_size)


def _describe_all(calls: Iterable[Call]) -> list[NewJob]:
    if not isinstance(calls, Iterable):
        raise InvalidInput("enqueue_many takes a list or another iterable of calls. For one, use enqueue.")
    jobs = []
    size = 0
    for call, job_id in zip(calls, new_ids(), strict=False):
        job = describe(call)
        job.id = job_id
        jobs.append(job)
        size += len(call.encoded_args) + _ENVELOPE_BYTES + (len(msgspec.json.encode(job.meta)) if job.meta else 0)
        if size > MAX_BATCH_BYTES:
            raise InvalidInput(
                "These jobs are over the limit of 256 MiB for one enqueue_many. "
                "Send them in parts, inside one transaction if they must go together."
            )
    return jobs
