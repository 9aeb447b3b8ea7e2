"""Test sandbox: real workers on real PostgreSQL, with a clock that a test can move."""

import copy
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self
from uuid import UUID

from jobyard.checkpoint_info import CheckpointInfo, Sent
from jobyard.client import Client
from jobyard.concurrency.background import run_in_background
from jobyard.errors import JobyardError
from jobyard.info import JobInfo
from jobyard.job import Call, Job
from jobyard.processes.local_postgres import PrivateCluster
from jobyard.store import sandbox as store
from jobyard.store.connect.database import AsyncPool, Database, Pool
from jobyard.store.migrate import migrate
from jobyard.sync_client import SyncClient
from jobyard.testing.trial import Trial
from jobyard.values import checks
from jobyard.worker import Worker
from jobyard.worker.drains import with_queues_of

_MOST_ROUNDS = 200


class Clock:
    """The time by which one schema's jobs are due and expire. It keeps ticking, and workers' leases ignore it."""

    def __init__(self, url: str, schema: str) -> None:
        self._database = Database.at(url, schema)

    async def advance(self, by: timedelta) -> datetime:
        """Move it forward for good, and return the new time."""
        with closing(_pool(self._database)) as pool:
            return await store.shift_clock(pool, checks.duration(by, "The time to advance by"))

    def advance_sync(self, by: timedelta) -> datetime:
        """`advance`, for sync code."""
        return run_in_background(self.advance(by))


class Sandbox:
    """A migrated schema with a name of its own, which lasts for a `with` block, in sync or async code.

    It is made in the database at `url`, where nothing else is touched, or with no URL in a private cluster.
    The environment's URL is never used.
    """

    def __init__(self, url: str | None = None) -> None:
        self.schema = f"jobyard_test_{secrets.token_hex(6)}"
        self._given = url
        self._url: str | None = None
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            url = self._given
            if url is None:
                folder = Path(stack.enter_context(TemporaryDirectory(prefix="jobyard-sandbox-")))
                url = stack.enter_context(PrivateCluster(folder, settings={"fsync": "off"})).url
            self._url = url
            stack.callback(setattr, self, "_url", None)
            self.reset()
            stack.callback(lambda: run_in_background(self._drop()))
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    @property
    def url(self) -> str:
        """That of the database which holds its schema."""
        if self._url is None:
            raise JobyardError("This sandbox is not open. Use it in a block: with Sandbox() as sandbox: ...")
        return self._url

    @property
    def clock(self) -> Clock:
        """Moves the time that its jobs go by."""
        return Clock(self.url, self.schema)

    def client(self) -> Client:
        """A new client, for `async with`."""
        return Client(self.url, schema=self.schema)

    def sync_client(self) -> SyncClient:
        """A new client, for `with`."""
        return SyncClient(self.url, schema=self.schema)

    def reset(self) -> None:
        """Start afresh, under the same URL and name: no jobs, schedules or pauses, and the real time."""
        run_in_background(self._drop())
        run_in_background(migrate(self._database))

    async def drain(self, worker: Worker | Iterable[Job[...]], *, skip_sleeps: bool = False) -> list[JobInfo]:
        """Run what is due, and whatever that makes due, and return `jobs()`. A job that fails raises nothing.

        Give it your worker, whose own URL and schema are neither used nor changed, or just the job types.
        It takes jobs from every queue, unless the worker names its `queues`.
        With `skip_sleeps`, each `Context.sleep` ends at once, and the clock stays as it is.
        """
        moved = copy.copy(worker) if isinstance(worker, Worker) else Worker(jobs=worker)
        moved.configure(self.url, schema=self.schema)
        any_queue = "queues" not in moved.given
        for _ in drain_rounds():
            moved = (any_queue and with_queues_of(await self.jobs(), moved)) or moved
            await moved.run(once=True)
            with closing(_pool(self._database)) as pool:
                woken = skip_sleeps and await store.skip_sleeps(pool)
            found = await self.jobs()
            if not (woken or (any_queue and with_queues_of(found, moved))):  # A handler may have enqueued to another.
                break
        return found

    def drain_sync(self, worker: Worker | Iterable[Job[...]], *, skip_sleeps: bool = False) -> list[JobInfo]:
        """`drain`, for sync code."""
        return run_in_background(self.drain(worker, skip_sleeps=skip_sleeps))

    async def jobs(self) -> list[JobInfo]:
        """Every job, live or finished, in the order of enqueueing."""
        with closing(_pool(self._database)) as pool:
            return await store.all_jobs(pool)

    def jobs_sync(self) -> list[JobInfo]:
        """`jobs`, for sync code."""
        return run_in_background(self.jobs())

    async def send(self, job: UUID | str | Call, name: str, data: object = None) -> Sent:
        """As `Client.send`. The next `drain` runs the job."""
        async with self.client() as yard:
            return await yard.send(job, name, data)

    def send_sync(self, job: UUID | str | Call, name: str, data: object = None) -> Sent:
        """`send`, for sync code."""
        return run_in_background(self.send(job, name, data))

    async def time_out(self, job_id: UUID | str, checkpoint: str) -> None:
        """Let the `receive` that a job waits in time out now. The next `drain` runs the job."""
        with closing(_pool(self._database)) as pool:
            await store.time_out(pool, job_id, checkpoint)

    def time_out_sync(self, job_id: UUID | str, checkpoint: str) -> None:
        """`time_out`, for sync code."""
        run_in_background(self.time_out(job_id, checkpoint))

    async def checkpoints(self, job_id: UUID | str) -> list[CheckpointInfo]:
        """As `Client.checkpoints`."""
        async with self.client() as yard:
            return await yard.checkpoints(job_id)

    def checkpoints_sync(self, job_id: UUID | str) -> list[CheckpointInfo]:
        """`checkpoints`, for sync code."""
        return run_in_background(self.checkpoints(job_id))

    async def check_replay(
        self,
        job_id: UUID | str,
        worker: Worker | Iterable[Job[...]],
        *,
        watch: Callable[[], object] | None = None,
        parent_results: Sequence[object] = (),
    ) -> None:
        """Replay a completed or waiting job from each checkpoint that it has kept, as a `Trial` does.

        No function of a checkpoint is called, and the job is not changed. Raises `UnsafeReplay`.
        """
        worker = worker if isinstance(worker, Worker) else Worker(jobs=worker)
        async with self.client() as yard:
            job, checkpoints = await yard.get(job_id), await yard.checkpoints(job_id)
        await Trial._replaying(job, checkpoints, worker, watch=watch, parent_results=parent_results).run()

    def check_replay_sync(
        self,
        job_id: UUID | str,
        worker: Worker | Iterable[Job[...]],
        *,
        watch: Callable[[], object] | None = None,
        parent_results: Sequence[object] = (),
    ) -> None:
        """`check_replay`, for sync code."""
        run_in_background(self.check_replay(job_id, worker, watch=watch, parent_results=parent_results))

    @property
    def _database(self) -> Database:
        return Database.at(self.url, self.schema)

    async def _drop(self) -> None:
        with closing(_pool(self._database)) as pool:
            await store.drop_schema(pool)


def drain_rounds() -> Iterator[int]:
    """So that a handler that sleeps in an endless loop fails its test, and does not hang it."""
    yield from range(_MOST_ROUNDS)
    raise JobyardError(
        f"A job still sleeps after {_MOST_ROUNDS} skipped sleeps. Move the clock in place of skip_sleeps."
    )


def _pool(database: Database) -> Pool:
    return AsyncPool(database, "sandbox", 1)
