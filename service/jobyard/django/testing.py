"""Helpers for a Django project's tests, under `manage.py test` or pytest-django. They use the test database."""

import contextvars
import copy
import dataclasses
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from jobyard import settings
from jobyard.checkpoint_info import CheckpointInfo
from jobyard.concurrency.background import run_in_background
from jobyard.concurrency.blocking import finish
from jobyard.django import conf
from jobyard.django.discovery import project_worker
from jobyard.django.lending import Loan
from jobyard.django.pool import django_pool, opened
from jobyard.errors import JobyardError
from jobyard.info import JobInfo
from jobyard.job import Job
from jobyard.store import sandbox as store
from jobyard.testing.sandbox import drain_rounds
from jobyard.values import checks
from jobyard.worker import Worker
from jobyard.worker.drains import with_queues_of
from jobyard.worker.handler import Handler
from jobyard.worker.layers import Layers


def jobs() -> list[JobInfo]:
    """Every job, live or finished, in the order of enqueueing."""
    _require_a_test()
    return finish(store.all_jobs(django_pool()))


def advance_clock(by: timedelta) -> datetime:
    """Move time on for delays, retries, expiry and schedules, until the test ends. Returns the new time."""
    _require_a_test()
    return finish(store.shift_clock(django_pool(), checks.duration(by, "The time to advance by")))


def drain(
    worker: Worker | Iterable[Any] | None = None, *, schedules: bool = False, skip_sleeps: bool = False
) -> list[JobInfo]:
    """Run what is due, and whatever that makes due, and return `jobs()`. A job that fails raises nothing.

    It runs the project's worker, unless it is given another or some job types or tasks. It takes jobs from every
    queue, unless the worker given names its `queues`. Only with `schedules` are the worker's schedules registered.
    Inside a transaction, jobs run one at a time in it, and none in a child process.
    With `skip_sleeps`, each `Context.sleep` ends at once.
    """
    _require_a_test()
    any_queue = not (isinstance(worker, Worker) and "queues" in worker.given)
    if worker is None:
        worker = project_worker()
    moved = copy.copy(worker) if isinstance(worker, Worker) else Worker(jobs=map(_job_type, worker))
    moved.configure(conf.url(), schema=settings.SCHEMA.get(), register_schedules=schedules)
    run = _run_in_transaction if conf.connection().in_atomic_block else _run
    for _ in drain_rounds():
        moved = (any_queue and with_queues_of(jobs(), moved)) or moved
        # In a new context, where `sync_to_async` does not wait for this thread, as in an async test it would.
        contextvars.Context().run(run, copy.copy(moved))
        woken = skip_sleeps and finish(store.skip_sleeps(django_pool()))
        found = jobs()
        if not (woken or (any_queue and with_queues_of(found, moved))):  # A handler may have enqueued to another.
            break
    return found


def checkpoints(job_id: UUID | str) -> list[CheckpointInfo]:
    """A job's checkpoints, in order."""
    from jobyard.operations.checkpoints import all_checkpoints  # It loads SQLAlchemy.

    _require_a_test()
    return finish(all_checkpoints(django_pool(), job_id))


def time_out(job_id: UUID | str, checkpoint: str) -> None:
    """Let the `receive` that a job waits in time out now. The next `drain` runs the job."""
    _require_a_test()
    finish(store.time_out(django_pool(), job_id, checkpoint))


def _job_type(given: Any) -> Any:
    if isinstance(given, Job) or not hasattr(given, "module_path"):
        return given
    from jobyard.django.task_jobs import type_to_run  # It needs Django 6, as a task does.

    return type_to_run(given)


def _require_a_test() -> None:
    if not conf.testing():
        raise JobyardError("This is for tests, and would use the real database. Run it under manage.py test or pytest.")
    opened(conf.connection())
    if conf.connection().in_atomic_block:
        finish(store.write_appends(django_pool()))


def _run(worker: Worker) -> None:
    run_in_background(worker.run(once=True))


def _run_in_transaction(worker: Worker) -> None:
    loan, program = Loan(), worker.program
    worker.lent = loan.database
    worker.program = dataclasses.replace(
        program,
        handlers={name: _in_this_process(handler) for name, handler in program.handlers.items()},
        layers=Layers((loan.around_attempt, *program.layers.middleware), program.layers.deps),
    )
    # No heartbeat can be written during an attempt, which a debugger may hold up.
    worker.configure(concurrency=1, queues=list(worker.config.queues), listen="never", lost_after=timedelta(hours=12))
    with loan.to_handlers():
        _run(worker)


def _in_this_process(handler: Handler) -> Handler:
    job = copy.copy(handler.job)
    job.process = False
    return Handler(job, handler.retry)
