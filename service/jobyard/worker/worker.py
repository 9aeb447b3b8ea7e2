"""The public `Worker` class."""

import asyncio
import signal
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import timedelta
from typing import Literal, TypedDict, TypeVar, Unpack

from jobyard.concurrency.real_threads import require_real_threads
from jobyard.errors import InvalidInput, JobyardError
from jobyard.job import Job
from jobyard.processes import os_signals
from jobyard.retry import Retry
from jobyard.schedule import Schedule
from jobyard.settings import DATABASE_URL, framework, warn_of_unknown_variables
from jobyard.store.batch import EnqueueMiddleware
from jobyard.store.connect.database import Database
from jobyard.store.connect.password import GetPassword, checked_function
from jobyard.store.connect.url import Address
from jobyard.telemetry import export
from jobyard.telemetry.announcer import Announcer, Listener
from jobyard.telemetry.metrics import WorkerMetrics
from jobyard.telemetry.process import process_metrics
from jobyard.values import checks
from jobyard.worker import pickling
from jobyard.worker.config import SETTINGS, Config
from jobyard.worker.draining import run_what_is_due
from jobyard.worker.engine import Engine
from jobyard.worker.flags import FlagFunction
from jobyard.worker.layers import Layer, Layers
from jobyard.worker.program import Program, checked_handlers, checked_schedules

L = TypeVar("L", bound=Listener)


class WorkerSettings(TypedDict, total=False):
    """Each falls back on its `JOBYARD_*` variable, then on the settings file, then on its default."""

    schema: str | None
    concurrency: int | None
    queues: Sequence[str] | Mapping[str, int | None] | None
    release: str | None
    lost_after: timedelta | None
    shutdown_grace: timedelta | None
    timeout: timedelta | None
    poll_interval: timedelta | None
    listen: Literal["auto", "always", "never"] | None
    retention: timedelta | None
    type_retention: Mapping[str, timedelta | None] | None
    notify: Sequence[str] | str | None
    console_url: str | None
    trace_mode: Literal["link", "child"] | None
    log_jobs: bool | None
    keep_logs: Literal["all", "failed", "none"] | None
    forbidden_flags: Sequence[str] | FlagFunction | None
    register_schedules: bool | None
    exclude_schedules: Sequence[str] | None
    schedule_timeout: timedelta | None
    schedule_queue: str | None


class Worker:
    """Runs the given job types, and no others. Making one connects to nothing, so a module can do it on import.

    `url` defaults to `JOBYARD_DATABASE_URL`, else `DATABASE_URL`, else the settings file's.
    `password` is a function, plain or async, that gives the password for each new connection.
    `retry` is the policy that job types inherit.
    `schedules` are registered when it starts, and fire for as long as some live worker declares them.
    `middleware` and then `deps` are entered around each attempt, and `enqueue_middleware` around its follow-ups.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        jobs: Iterable[Job[...]],
        schedules: Iterable[Schedule] = (),
        password: GetPassword | None = None,
        retry: Retry | None = None,
        deps: Layer | None = None,
        middleware: Sequence[Layer] = (),
        enqueue_middleware: Sequence[EnqueueMiddleware] = (),
        **settings: Unpack[WorkerSettings],
    ) -> None:
        if framework.current:
            middleware = (framework.current.around_attempt, *checks.functions(middleware, "middleware"))
        self.program = Program(
            checked_handlers(jobs, retry),
            checked_schedules(schedules),
            Layers(middleware, deps),
            checks.functions(enqueue_middleware, "enqueue_middleware"),
            Announcer(),
        )
        self._address: Address | None = None
        self.password = checked_function(password)
        self.import_name: str | None = None
        """`MODULE:NAME`, if a command has loaded it by that."""
        self._given: dict[str, object] = {}
        self.configure(url, **settings)
        self.metrics = WorkerMetrics()
        """A Prometheus collector. `jobyard worker` serves it; an app can add it to its own registry."""
        self.metrics_address: str | None = None
        """The `HOST:PORT` that serves those as `/metrics`. Set before a run, it lists the worker for Prometheus."""
        self.engine: Engine | None = None
        self.lent: Database | None = None
        """A test's transaction, in which it is to run."""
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
                self._given = {**self._given, name: known[name].get(value)}  # A copy of the worker has the old one.
        if url is not None:
            self._address = Address.parse(url)

    @property
    def given(self) -> dict[str, object]:
        """The settings that were passed to the worker, by name. The URL holds its password."""
        return self._given | ({DATABASE_URL.name: self._address.url} if self._address else {})

    @property
    def address(self) -> Address:
        """The database that a run would use now."""
        address = self._address or Address.parse(None)
        # The program that replaces a worker's process finds the function by way of the worker.
        name = f"{self.import_name}.password" if self.import_name else None
        return address.using(self.password, name) if self.password else address

    @property
    def config(self) -> Config:
        """The settings that a run would have now."""
        return Config.resolve(self._given, self.program.handlers, self.program.schedules)

    def on(self, event: str) -> Callable[[L], L]:
        """Subscribe a function to an event, or to several: `@worker.on("job.failed")`, `@worker.on("job.*")`.

        It is called on the worker's event loop, so it must not block; it may be async.
        """

        def subscribe(listener: L) -> L:
            self.program.announcer.subscribe(event, listener)
            return listener

        return subscribe

    async def run(self, *, once: bool = False) -> None:
        """Run jobs until `stop` is called or this task is cancelled, then shut down gracefully.

        With `once` it also stops as soon as nothing that it could run is due.

        It raises at once if the database or its schema cannot be used. Later outages are waited out.
        If nothing else in the program handles SIGTERM, that shuts the worker down before it takes effect.
        """
        if self._stopping:
            raise JobyardError("This worker is already running. Make another Worker to run two at once.")
        if pickling.unpacking:
            raise JobyardError('Importing a handler started a worker. Put that under `if __name__ == "__main__":`.')
        require_real_threads()
        warn_of_unknown_variables()
        config = self.config
        database = self.lent or Database(self.address, config.schema)
        for name, handler in self.program.handlers.items():
            for queue in [handler.job.queue] if handler.job.queue in config.queues else config.queues:
                self.metrics.series(queue, name)
                process_metrics.enqueues.get(queue, name)
        export.send_metrics(self.metrics)

        engine = self.engine = Engine(database, config, self.program, self.metrics, self.metrics_address)
        stopping = asyncio.Event()
        self._stopping, self._broken = (asyncio.get_running_loop(), stopping), None
        with self._unclaimed_sigterm():
            try:
                if not self._stop_requested:
                    await _unless_set(stopping, asyncio.create_task(engine.start(self._on_broken, watch=not once)))
                    await _unless_set(
                        stopping, asyncio.create_task(run_what_is_due(engine) if once else stopping.wait())
                    )
            finally:
                try:
                    await engine.shut_down()
                finally:
                    self._stopping, self._stop_requested = None, False
        if self._broken:
            raise self._broken

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Run in the background for the length of a block, such as a web app's lifespan.

        Entering waits until the worker takes jobs, or raises as `run` does. Leaving shuts it down gracefully.
        """
        run = asyncio.create_task(self.run(), name="jobyard worker")
        try:
            await asyncio.wait([run], timeout=0)
            while not run.done() and self.why_not_ready():
                await asyncio.wait([run], timeout=0.01)
            if run.done():
                run.result()
            yield
        finally:
            if not run.done():
                self.stop()
            await run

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

    def quiet(self, quiet: bool = True) -> None:
        """Make a running worker finish its jobs and claim no more, or with False claim again. Any thread may."""
        if self._stopping and self.engine:
            self._stopping[0].call_soon_threadsafe(self.engine.set_quiet, quiet)

    def why_unhealthy(self) -> str | None:
        """None unless a loop of the worker makes no progress, or a handler is hung. It is safe from any thread."""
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

        os_signals.handle(signal.SIGTERM, on_signal)
        try:
            yield
        finally:
            os_signals.release(signal.SIGTERM)
            if received:
                signal.raise_signal(signal.SIGTERM)


async def _unless_set(event: asyncio.Event, task: "asyncio.Task[object]") -> None:
    """Await the task, or cancel it if the event comes first."""
    waiting = asyncio.create_task(event.wait())
    try:
        await asyncio.wait([task, waiting], return_when=asyncio.FIRST_COMPLETED)
        if task.done():
            task.result()
    finally:
        task.cancel()
        waiting.cancel()
