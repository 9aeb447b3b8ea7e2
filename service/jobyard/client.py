"""Async client: it enqueues jobs, looks them up, and acts on them.

Lists and counts import `operations` when they are called, so that a program that makes none loads no SQLAlchemy.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any, Self, Unpack, cast
from uuid import UUID

import msgspec
from typing_extensions import TypeForm, TypeVar

from jobyard import settings
from jobyard.control_client import ControlMethods
from jobyard.errors import InvalidInput
from jobyard.info import AttemptLog, Enqueued, JobInfo, State, StepState, WorkflowInfo
from jobyard.job import Call
from jobyard.listing import Filter, Page, QueueSummary, StepDetail
from jobyard.schedule_client import Schedules
from jobyard.settings import framework
from jobyard.store import actions, workflows
from jobyard.store.audit import Operator, local_actor
from jobyard.store.batch import Batch, EnqueueMiddleware
from jobyard.store.connect import user_transaction
from jobyard.store.connect.database import Database, Pool
from jobyard.store.connect.password import GetPassword, checked_function
from jobyard.store.connect.per_loop_pool import PerLoopPool
from jobyard.store.connect.url import Address
from jobyard.store.enqueue import enqueue_alone, enqueue_within
from jobyard.store.jobs import get_job
from jobyard.store.new_job import describe
from jobyard.store.results import wait_for_result
from jobyard.values import checks
from jobyard.waiting_client import WaitingMethods
from jobyard.workflow import Workflow

T = TypeVar("T", default=Any)


class Client(ControlMethods, WaitingMethods):
    """A pool of connections to jobyard's database, for any number of tasks. Each event loop gets its own.

    `url` defaults to `JOBYARD_DATABASE_URL`, else `DATABASE_URL`. Connections are made as they are needed,
    and again after an outage. `async with` also checks the database and the schema on the way in.
    The audit trail records its actions under `actor`, by default `JOBYARD_ACTOR` or else `user@host`.
    `password` is a function, plain or async, that gives the password for each new connection.
    """

    _blocks = False

    def __init__(
        self,
        url: str | None = None,
        *,
        schema: str | None = None,
        pool_size: int = 10,
        middleware: Sequence[EnqueueMiddleware] = (),
        actor: str | None = None,
        password: GetPassword | None = None,
    ) -> None:
        self._actor = local_actor(actor)
        self._middleware = checks.functions(middleware, "middleware")
        self._address = None if url is None else Address.parse(url)
        self._password = checked_function(password)
        self._schema = None if schema is None else settings.SCHEMA.get(schema)
        self._pool_size = checks.integer(pool_size, "pool_size", 1, 1000)
        self._opened: dict[str, Pool] = {}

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
        """Close its connections. Using it again opens new ones."""
        if pool := self._opened.pop("pool", None):
            pool.close()

    async def enqueue(self, call: Call | Workflow, *, conn: object = None) -> Enqueued:
        """Add a job, or a workflow with all its jobs. It is committed by the time this returns, unless `conn` is given.

        With `conn`, the job commits or rolls back with the caller's transaction, which bad input never reaches.
        `Client` takes an async connection or session of asyncpg, psycopg or SQLAlchemy, and `SyncClient`
        a sync one of psycopg, SQLAlchemy or Django.
        """
        return (await self.enqueue_many([call], conn=conn))[0]

    async def enqueue_many(self, calls: Iterable[Call | Workflow], *, conn: object = None) -> list[Enqueued]:
        """Add all of the jobs or none, in order, with one statement of up to 256 MiB."""
        batch = Batch(calls)
        if not batch:
            return []
        with batch.sending(self._middleware):
            if conn is None:
                return await enqueue_alone(self._pool, batch)
            user_transaction.check(conn, sync=self._blocks)
            return await enqueue_within(conn, self._schema_in_use(), batch)

    async def get(self, job_id: UUID | str) -> JobInfo:
        """Look a job up, live or finished. Raises `NotFound`."""
        return await get_job(self._pool, job_id)

    async def get_logs(self, job_id: UUID | str) -> list[AttemptLog]:
        """What a job's attempts have logged, oldest first. A line takes up to a second to arrive. Raises `NotFound`."""
        from jobyard.operations.job_logs import get_job_logs

        return (await get_job_logs(self._pool, job_id)).attempts

    async def result(self, job_or_workflow_id: UUID | str, *, timeout: timedelta | None, type: TypeForm[T] = Any) -> T:
        """Wait for a job or a workflow to complete, and return its result as plain JSON data, or decoded to `type`.

        `type` is any annotation that a handler's parameter may have. Raises `JobFailed` if the job fails for good
        or is cancelled, `ResultTimeout` after `timeout`, and `ResultMismatch` if the result does not fit `type`.
        """
        return cast(T, await wait_for_result(self._pool, job_or_workflow_id, timeout, type))

    async def list_jobs(
        self, *, state: State | None = None, limit: int = 100, after: str | None = None, **where: Unpack[Filter]
    ) -> Page[JobInfo]:
        """Live and finished jobs, newest first, up to 1,000 at a time.

        Following `next` meets each job that matches all along exactly once.
        """
        from jobyard.operations import lookups

        return await lookups.list_jobs(self._pool, state, where, limit, after)

    async def count_jobs(self, *, state: State | None = None, **where: Unpack[Filter]) -> int:
        """How many jobs `list_jobs` would give. It is exact, so without an unfinished `state` it reads history."""
        from jobyard.operations import lookups

        return await lookups.count_jobs(self._pool, state, where)

    async def list_dead_letters(
        self, *, limit: int = 100, after: str | None = None, **where: Unpack[Filter]
    ) -> Page[JobInfo]:
        """The jobs that failed for good, the latest failure first, up to 1,000 at a time."""
        from jobyard.operations import lookups

        return await lookups.list_dead_letters(self._pool, where, limit, after)

    async def count_dead_letters(self, **where: Unpack[Filter]) -> int:
        """How many jobs `list_dead_letters` would give."""
        from jobyard.operations import lookups

        return await lookups.count_dead_letters(self._pool, where)

    async def list_queues(self) -> list[QueueSummary]:
        """Every queue by name, with exact counts. It takes one pass over the unfinished jobs."""
        from jobyard.operations import lookups

        return await lookups.list_queues(self._pool)

    async def list_steps(
        self, workflow_id: UUID | str, *, state: StepState | None = None, limit: int = 100, after: str | None = None
    ) -> Page[StepDetail]:
        """The steps of a workflow that are jobs, in order, up to 1,000 at a time. Raises `NotFound`."""
        from jobyard.operations import lookups

        return await lookups.list_steps(self._pool, workflow_id, state, limit, after)

    async def count_steps(self, workflow_id: UUID | str, *, state: StepState | None = None) -> int:
        """How many steps `list_steps` would give."""
        from jobyard.operations import lookups

        return await lookups.count_steps(self._pool, workflow_id, state)

    async def reschedule(
        self,
        job_id: UUID | str,
        *,
        run_at: datetime | None = None,
        delay: timedelta | None = None,
        reason: str | None = None,
    ) -> None:
        """Give a waiting job a new due time. Raises `WrongState` if it is running or finished."""
        await actions.reschedule_job(self._by(reason), job_id, run_at, delay)

    async def retry(self, job_id: UUID | str, *, reason: str | None = None, despite_callback: bool = False) -> None:
        """Run a job now: a dead letter, a cancelled or expired job, or one that is waiting for its time.

        A finished one keeps its id and its record, and gets all its attempts again.
        A completed job is never run again, nor is a step of a cancelled workflow: that raises `WrongState`.
        A step whose `on_failure` callback has run raises `CallbackRan`, unless `despite_callback`.
        """
        insists = checks.boolean(despite_callback, "despite_callback")
        await actions.retry_job(self._by(reason), job_id, despite_callback=insists)

    async def cancel(self, job_id: UUID | str, *, reason: str | None = None) -> None:
        """Cancel a waiting job at once, or tell a running one to stop.

        A running job stays `active` until its handler has ended. Raises `WrongState` for a finished job.
        """
        await actions.cancel_job(self._by(reason), job_id)

    async def cancel_by_key(self, key: str | Call, *, reason: str | None = None) -> list[UUID]:
        """Cancel the unfinished jobs with this unique key, or with the one that this call would have."""
        if not isinstance(key, Call):
            return await actions.cancel_by_key(self._by(reason), checks.key(key, "The unique key"), None)
        job = describe(key)
        if job.on_conflict is None:
            raise InvalidInput(f"This call to {job.type} has no unique key. Give it the same unique= option.")
        return await actions.cancel_by_key(self._by(reason), None, msgspec.json.encode(job).decode())

    async def delete(self, job_id: UUID | str, *, reason: str | None = None) -> None:
        """Delete a dead letter for good. If it had locked its group, the group goes on."""
        await actions.delete_dead_letter(self._by(reason), job_id)

    async def erase(
        self,
        *,
        tenant: str | None = None,
        tag: str | None = None,
        reason: str | None = None,
        timeout: timedelta | None = timedelta(minutes=5),
    ) -> int:
        """Remove a tenant's or a tag's jobs in any state, and their data, from every table. Returns how many.

        It stops running ones first, and returns only when none is left. After `timeout` it raises `ResultTimeout`.
        Calling it again is harmless. Raises `WrongState` if new jobs keep arriving.
        """
        from jobyard.operations.erasure import erase_and_wait

        return await erase_and_wait(self._by(reason), tenant, tag, timeout)

    async def get_workflow(self, workflow_id: UUID | str) -> WorkflowInfo:
        """Look a workflow up, with all its steps. Raises `NotFound`."""
        return await workflows.get_workflow(self._pool, workflow_id)

    async def cancel_workflow(self, workflow_id: UUID | str, *, reason: str | None = None) -> None:
        """Start nothing more of it, callbacks included, and tell its running jobs to stop."""
        await workflows.cancel_workflow(self._by(reason), workflow_id)

    async def retry_group(self, group: str, *, reason: str | None = None, despite_callback: bool = False) -> UUID:
        """Run the job that locked a group again, ahead of those behind it. Returns its id."""
        insists = checks.boolean(despite_callback, "despite_callback")
        return await actions.unlock_group(self._by(reason), group, retry=True, despite_callback=insists)

    async def unlock_group(self, group: str, *, reason: str | None = None) -> UUID:
        """Let a locked group go on without the job that locked it, which stays a dead letter. Returns its id."""
        return await actions.unlock_group(self._by(reason), group, retry=False)

    async def cancel_backlog(self, group: str, *, reason: str | None = None) -> int:
        """Cancel every job that waits for its turn in a group, and return how many. A lock stays.

        Steps of workflows among them cannot be retried, and what depends on them does not run.
        """
        return await actions.cancel_backlog(self._by(reason), group)

    @property
    def schedules(self) -> Schedules:
        """Create, list, pause, run and delete schedules."""
        return Schedules(self._by())

    def _by(self, reason: str | None = None) -> Operator:
        return Operator(self._pool, self._actor, "python").because(reason)

    @property
    def _pool(self) -> Pool:
        # Threads that race here agree on one pool, with no lock that a fork could leave held.
        return self._opened.get("pool") or self._opened.setdefault("pool", self._open_pool())

    def _open_pool(self) -> Pool:
        if framework.current is None:
            return self._new_pool()
        return cast(
            Pool, framework.current.pool(self._address, self._schema_in_use(), self._new_pool, blocks=self._blocks)
        )

    def _new_pool(self) -> Pool:
        return PerLoopPool(self._database(), "client", self._pool_size)

    def _database(self) -> Database:
        return Database((self._address or Address.parse(None)).using(self._password), self._schema_in_use())

    def _schema_in_use(self) -> str:
        # Like the URL it is read on first use, so a client that is made on import follows a test's sandbox.
        self._schema = self._schema or settings.SCHEMA.get(None)
        return self._schema
