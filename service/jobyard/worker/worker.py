"""The worker, as programs see it."""

import asyncio
import signal
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Literal, TypedDict, Unpack

from jobyard import checks, retry
from jobyard.errors import InvalidInput, JobyardError
from jobyard.job import Job
from jobyard.retry import Retry
from jobyard.schedule import Schedule
from jobyard.store.address import Address
from jobyard.store.database import Database
from jobyard.store.schedules import define
from jobyard.telemetry.metrics import WorkerMetrics
from jobyard.worker.config import SETTINGS, Config
from jobyard.worker.engine import Engine
from jobyard.worker.handler import Handler

_DEFAULT_RETRY = retry.DEFAULT


class WorkerSettings(TypedDict, total=False):
    """Each falls back on its `JOBYARD_*` variable, then on its default."""

    schema: str | None
    concurrency: int | None
    queues: Sequence[str] | Mapping[str, int | None] | None
    lost_after: timedelta | None
    shutdown_grace: timedelta | None
    poll_interval: timedelta | None
    retention: timedelta | None
    trace_mode: Literal["link", "child"] | None
    register_schedules: bool | None
    exclude_schedules: Sequence[str] | None
    schedule_timeout: timedelta | None
    schedule_queue: str | None


class Worker:
    """Runs the given job types, and no others. Making one connects to nothing, so a module can do it on import.

    `url` defaults to `JOBYARD_DATABASE_URL`, else `DATABASE_URL`. `retry` is the policy that job types inherit.
    `schedules` are registered when it starts, and fire for as long as some live worker declares them.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        jobs: Iterable[Job[...]],
        schedules: Iterable[Schedule] = (),
        retry: Retry | None = None,
        **settings: Unpack[WorkerSettings],
    ) -> None:
        if not isinstance(retry, Retry | None):
            raise InvalidInput(f"retry must be a Retry, not {checks.shown(retry)}.")
        self._handlers = _handlers(jobs, retry.over(_DEFAULT_RETRY) if retry else _DEFAULT_RETRY)
        self._schedules = _schedules(schedules)
        self._address: Address | None = None
        self._given: dict[str, object] = {}
        self.configure(url, **settings)
        self.metrics = WorkerMetrics()
        """A Prometheus collector. `jobyard worker` serves it; an app can add it to its own registry."""
        self.engine: Engine | None = None
        self._stop_requested = False
        self._stopping: tuple[asyncio.AbstractEventLoop, asyncio.Event] | None = None
        self._broken: JobyardError | None = None

    def configure(self, url: str | None = None, **settings: Unpack[WorkerSettings]) -> None:
        """Change the URL or settings for the next run. None leaves one as it is."""
        known = {setting.name: setting for setting in SETTINGS}
        for name, value in settings.items():
            if name not in known:
                raise InvalidInput(f"A worker has no setting {name!r}. {checks.nearest(name, known)}")
            if value is not None:
                self._given[name] = known[name].get(value)
        if url is not None:
            self._address = Address.parse(url)

    async def run(self) -> None:
        """Run jobs until `stop` is called or this task is cancelled, then shut down gracefully.

        It raises at once if the database or its schema cannot be used. Later outages are waited out.
        If nothing else in the program handles SIGTERM, that shuts the worker down before it takes effect.
        """
        if self._stopping:
            raise JobyardError("This worker is already running. Make another Worker to run two at once.")
        config = Config.resolve(self._given, self._handlers, self._schedules)
        database = Database(self._address or Address.parse(None), config.schema)
        for name, handler in self._handlers.items():
            for queue in [handler.job.queue] if handler.job.queue in config.queues else config.queues:
                self.metrics.series(queue, name)

        stopping = asyncio.Event()
        self._stopping, self._broken = (asyncio.get_running_loop(), stopping), None
        engine = self.engine = Engine(database, config, self._handlers, self.metrics)
        with self._unclaimed_sigterm():
            try:
                if not self._stop_requested:
                    await _unless_set(stopping, asyncio.create_task(engine.start(self._on_broken)))
                    await stopping.wait()
            finally:
                try:
                    await engine.shut_down()
                finally:
                    self._stopping, self._stop_requested = None, False
        if self._broken:
            raise self._broken

    def stop(self, *, grace: bool = True) -> None:
        """Make `run` claim no more, let running jobs finish, and return. It is safe from any thread.

        Jobs still running after the grace period, or at once with `grace=False`, are told to stop and go
        back to their queues with the attempt refunded. A stop that comes before `run` ends that run.
        """
        self._stop_requested = True
        if stopping := self._stopping:
            if self.engine and not grace:
                self.engine.hurry()
            with suppress(RuntimeError):  # The loop has closed.
                stopping[0].call_soon_threadsafe(stopping[1].set)

    def why_unhealthy(self) -> str | None:
        """None unless one of the worker's loops has stopped making progress. It is safe from any thread."""
        return self.engine.why_unhealthy() if self.engine and self._stopping else None

    def why_not_ready(self) -> str | None:
        """None while the worker is connected and taking jobs. It is safe from any thread."""
        return self.engine.why_not_ready() if self.engine and self._stopping else "not running"

    def _on_broken(self, error: JobyardError) -> None:
        self._broken = error
        self.stop()

    @contextmanager
    def _unclaimed_sigterm(self) -> Iterator[None]:
        in_main_thread = threading.current_thread() is threading.main_thread()
        if not in_main_thread or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
            yield
            return
        received = []

        def on_signal(*_: object) -> None:
            received.append(True)
            self.stop()

        signal.signal(signal.SIGTERM, on_signal)
        try:
            yield
        finally:
            if signal.getsignal(signal.SIGTERM) is on_signal:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
            if received:
                signal.raise_signal(signal.SIGTERM)


async def _unless_set(event: asyncio.Event, task: "asyncio.Task[None]") -> None:
    """Await the task, or cancel it if the event comes first."""
    waiting = asyncio.create_task(event.wait())
    try:
        await asyncio.wait([task, waiting], return_when=asyncio.FIRST_COMPLETED)
        if task.done():
            task.result()
    finally:
        task.cancel()
        waiting.cancel()


def _schedules(schedules: Iterable[Schedule]) -> list[Schedule]:
    if not isinstance(schedules, Iterable):
        raise InvalidInput("schedules must be a list, even of one: Worker(schedules=[cron(...)]).")
    by_name: dict[str, Schedule] = {}
    for schedule in schedules:
        if by_name.setdefault(define(schedule, None).name, schedule) != schedule:
            raise InvalidInput(f"Two schedules are named {schedule.name!r}. Rename one.")
    return list(by_name.values())


def _handlers(jobs: Iterable[Job[...]], default_retry: Retry) -> dict[str, Handler]:
    handlers: dict[str, Handler] = {}
    for job in jobs if isinstance(jobs, Iterable) else [None]:
        if not isinstance(job, Job):
            raise InvalidInput("jobs must be a list of functions that are decorated with @job(...).")
        if job.name in handlers and handlers[job.name].job is not job:
            raise InvalidInput(f"Two job types are named {job.name!r}. Rename one.")
        handlers[job.name] = Handler(job, default_retry)
    if not handlers:
        raise InvalidInput("A worker needs at least one job type. List them: Worker(jobs=[...]).")
    return handlers
