"""Sync client, for code that does not await: Django, Flask and scripts."""

from datetime import timedelta
from typing import Any, Self
from uuid import UUID

from typing_extensions import TypeForm

from jobyard.client import Client, T
from jobyard.concurrency.blocking import blocking, finish, like
from jobyard.schedule_client import SyncSchedules
from jobyard.store.connect.blocking_pool import BlockingPool
from jobyard.store.connect.database import Pool


class _BlockingClient(Client):
    """A `Client` whose coroutines block and never suspend."""

    _blocks = True

    def _new_pool(self) -> Pool:
        return BlockingPool(self._database(), "client", self._pool_size)


class SyncClient:
    """Every method of `Client`, with the same arguments and errors, blocking until it is done.

    Any number of threads may share one. After a fork the child makes its own connections, and leaves its
    parent's alone. It starts no thread and no event loop, so middleware and spans are the caller's.
    Its own connections need psycopg: `pip install 'jobyard[psycopg]'`.
    """

    @like(Client.__init__)
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._inner: Client = _BlockingClient(*args, **kwargs)

    def __enter__(self) -> Self:
        finish(self._inner.__aenter__())
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    close = blocking(Client.close)
    enqueue = blocking(Client.enqueue)
    enqueue_many = blocking(Client.enqueue_many)
    send = blocking(Client.send)
    checkpoints = blocking(Client.checkpoints)
    wake = blocking(Client.wake)
    retry_from = blocking(Client.retry_from)
    get = blocking(Client.get)
    get_logs = blocking(Client.get_logs)
    list_jobs = blocking(Client.list_jobs)
    count_jobs = blocking(Client.count_jobs)
    list_dead_letters = blocking(Client.list_dead_letters)
    count_dead_letters = blocking(Client.count_dead_letters)
    list_queues = blocking(Client.list_queues)
    list_steps = blocking(Client.list_steps)
    count_steps = blocking(Client.count_steps)
    reschedule = blocking(Client.reschedule)
    retry = blocking(Client.retry)
    cancel = blocking(Client.cancel)
    cancel_by_key = blocking(Client.cancel_by_key)
    delete = blocking(Client.delete)
    erase = blocking(Client.erase)
    pause = blocking(Client.pause)
    resume = blocking(Client.resume)
    pause_key = blocking(Client.pause_key)
    resume_key = blocking(Client.resume_key)
    pause_tenant = blocking(Client.pause_tenant)
    resume_tenant = blocking(Client.resume_tenant)
    limit_tenant = blocking(Client.limit_tenant)
    limit_queue = blocking(Client.limit_queue)
    limit_key = blocking(Client.limit_key)
    get_workflow = blocking(Client.get_workflow)
    cancel_workflow = blocking(Client.cancel_workflow)
    retry_group = blocking(Client.retry_group)
    unlock_group = blocking(Client.unlock_group)
    cancel_backlog = blocking(Client.cancel_backlog)

    def result(self, job_or_workflow_id: UUID | str, *, timeout: timedelta | None, type: TypeForm[T] = Any) -> T:
        """As `Client.result`."""
        # Written out, because through `blocking` a type checker loses the default of T.
        return finish(self._inner.result(job_or_workflow_id, timeout=timeout, type=type))

    @property
    def schedules(self) -> SyncSchedules:
        """Create, list, pause, run and delete schedules."""
        return SyncSchedules(self._inner.schedules)
