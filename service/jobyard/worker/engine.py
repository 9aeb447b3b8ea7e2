"""Wires a worker's loops together, starts them, and winds them down."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from time import monotonic

from jobyard.durations import format_duration
from jobyard.errors import DatabaseError, JobyardError
from jobyard.store.database import DEADLINE, Connection, Database, Pool
from jobyard.telemetry.metrics import WorkerMetrics
from jobyard.worker.claimer import Claimer
from jobyard.worker.completer import Completer
from jobyard.worker.config import Config
from jobyard.worker.executor import Executor
from jobyard.worker.handler import Handler
from jobyard.worker.heartbeat import Heartbeat
from jobyard.worker.listener import Listener
from jobyard.worker.loop import Loop
from jobyard.worker.registrar import Registrar
from jobyard.worker.scheduler import Scheduler
from jobyard.worker.slots import Slots
from jobyard.worker.upkeep import Promoter, Pruner, Rescuer

log = logging.getLogger("jobyard")

_TO_OBEY = 1.0  # Seconds for handlers to end once they are told to,
_TO_WRITE = 2.0  # and then for the last outcomes to be written.
_STUCK_AFTER = 4 * DEADLINE


class Engine:
    """One run of a worker. It is made inside the event loop that it runs on."""

    def __init__(
        self, database: Database, config: Config, handlers: Mapping[str, Handler], metrics: WorkerMetrics
    ) -> None:
        self.database = database
        self._config = config
        self._pool = Pool(database, "upkeep", 3)
        self._connections = claims, outcomes, hints = [
            Connection(database, role) for role in ("claimer", "completer", "listener")
        ]
        self._executor = Executor(database.address, spans_as_children=config.trace_mode == "child")
        self.completer = Completer(outcomes, self._on_requeued)
        self.slots = Slots(
            config.concurrency,
            config.queues,
            self._executor,
            on_outcome=self.completer.add,
            on_hunger=lambda: self.claimer.wake(),
        )
        about = {"concurrency": config.concurrency, "queues": config.queues, "types": sorted(handlers)}
        self.heartbeat = Heartbeat(database, self.slots, config.lost_after, about, self._look_around)
        self.claimer: Claimer = Claimer(
            claims, handlers, self.slots, self.completer, self.heartbeat, metrics, config.poll_interval
        )
        self._promoter = Promoter(self._pool, metrics, config.poll_interval, self.claimer.poll_now)
        self._rescuer = Rescuer(self._pool, metrics, self.heartbeat, config.lost_after)
        functions = {each.name: each.function for each in config.schedules if each.function}
        self.scheduler = Scheduler(self._pool, config.poll_interval, functions, lambda: self.heartbeat.lease.id)
        self._registrar = Registrar(self._pool, config, self.heartbeat, self.scheduler.wake)
        channels = {
            "jobyard.wake": self._on_wake,
            "jobyard.pause": self._on_pause,
            "jobyard.cancel": self._on_cancel,
        }
        self.listener = Listener(hints, channels, self._look_around)
        self.loops: list[Loop] = [
            self.claimer,
            self.completer,
            self.listener,
            self._promoter,
            self._rescuer,
            Pruner(self._pool),
            self._registrar,
            self.scheduler,
        ]
        self._tasks: list[asyncio.Task[None]] = []
        self._lingering: asyncio.Task[None] | None = None
        self._hurried = False

    async def start(self, on_broken: Callable[[JobyardError], None]) -> None:
        """Raises if the database or its schema cannot be used. After this, no outage ends the run."""
        await self._pool.check_schema()
        if self._config.retention:
            await self._pool.fetch("SELECT jobyard.set_retention($1)", self._config.retention)
        self.heartbeat.start()

        def on_ended(task: asyncio.Task[None]) -> None:
            if self._tasks:
                on_broken(JobyardError(f"Something cancelled the task {task.get_name()!r}. Start the worker again."))

        self._tasks = [asyncio.create_task(loop.run(), name=f"jobyard {loop.name}") for loop in self.loops]
        for task in self._tasks:
            task.add_done_callback(on_ended)
        queues = ", ".join(f"{name} ({limit})" for name, limit in self._config.queues.items())
        log.info("Worker started with %d slots, on queues %s.", self._config.concurrency, queues)

    def stop_claiming(self) -> None:
        self.claimer.claiming = False
        self.slots.hand_back()
        self.slots.hand_back_suspect()

    def hurry(self) -> None:
        """Cut the grace period short."""
        self._hurried = True

    async def shut_down(self) -> None:
        """Returns within the grace period and a few seconds, whatever handlers and the database do.

        If a handler will not end, the job stays leased, in the background, for as long as it runs.
        """
        if not self._tasks:
            self._close()
            return
        running = self.slots.running
        self.stop_claiming()
        self.heartbeat.state = "draining"
        self.heartbeat.beat_now()
        if running:
            grace = format_duration(self._config.shutdown_grace)
            log.info("Stopping. Waiting up to %s for %d running jobs.", grace, len(running))
        try:
            await _until(
                lambda: self._hurried or not (running or self.completer.unwritten()),
                self._config.shutdown_grace,
            )
            self.slots.interrupt("interrupted", lambda _: True)
            await _until(lambda: not running, _TO_OBEY)
            await self._write_last_outcomes()
        except asyncio.CancelledError:
            self.slots.interrupt("interrupted", lambda _: True)
            self._close()
            raise
        if running:
            log.warning("These handlers did not stop when told to: %s.", ", ".join(map(str, list(running)[:10])))
            self.heartbeat.state = "stopping"
            self.heartbeat.beat_now()
            self._lingering = asyncio.create_task(self._linger(), name="jobyard linger")
        else:
            await self._retire()

    def why_unhealthy(self) -> str | None:
        """A database outage is no reason: a restart would not help."""
        if (stalled := self.heartbeat.stalled_for) > self._config.lost_after:
            return f"the event loop has been blocked for {format_duration(stalled)}"
        for loop in (*self.loops, self.heartbeat):
            if (idle := monotonic() - loop.working_at) > _STUCK_AFTER + self._config.poll_interval:
                return f"the {loop.name} has made no progress for {format_duration(idle)}"
        return None

    def why_not_ready(self) -> str | None:
        if self.heartbeat.state != "running":
            return "shutting down"
        if self.heartbeat.problem or self.heartbeat.lease.good_until < monotonic():
            return "not connected to the database"
        if self._registrar.starting:
            return "registering schedules"
        return self.why_unhealthy()

    async def _write_last_outcomes(self) -> None:
        await _until(lambda: self.completer.idle and not self.claimer.in_flight, _TO_WRITE)

    async def _linger(self) -> None:
        try:
            await _until(lambda: not self.slots.running, float("inf"))
            await self._write_last_outcomes()
            await self._retire()
        finally:
            self._close()

    async def _retire(self) -> None:
        self.heartbeat.needed = lambda: False
        try:
            if unwritten := self.completer.unwritten():
                log.error("%d outcomes could not be written. Those jobs will run again.", len(unwritten))
            else:
                with suppress(DatabaseError, TimeoutError):
                    async with asyncio.timeout(_TO_OBEY):
                        await self._pool.fetch("SELECT jobyard.retire_worker($1)", self.heartbeat.lease.id)
                log.info("Worker stopped.")
        finally:
            self._close()

    def _close(self) -> None:
        tasks, self._tasks = self._tasks, []
        for task in tasks:
            task.cancel()
        for connection in self._connections:
            connection.close()
        self._pool.close()
        # A thread that is still running must keep its job's lease, even when the event loop has gone.
        threads = self._executor.threads
        threads.close()
        if self.slots.running:
            self.heartbeat.state = "stopping"
        self.heartbeat.needed = threads.any_alive if self.slots.running else lambda: False
        self.heartbeat.beat_now()

    def _look_around(self) -> None:
        self._executor.look_for_a_tracer()
        self.claimer.poll_now()
        self._promoter.wake()
        self._rescuer.wake()
        self._registrar.wake()

    def _on_requeued(self, queues: set[str]) -> None:
        for queue in queues:
            self.claimer.hint(queue)

    def _on_wake(self, queue: str) -> None:
        if queue:
            self.claimer.hint(queue)
        else:
            self._promoter.wake()

    def _on_pause(self, queue: str) -> None:
        if lane := self.slots.lanes.get(queue):
            self.slots.hand_back(lane)

    def _on_cancel(self, worker_id: str) -> None:
        if worker_id == str(self.heartbeat.lease.id):
            self.heartbeat.beat_now()


async def _until(condition: Callable[[], bool], seconds: float) -> None:
    deadline = monotonic() + seconds
    while not condition() and monotonic() < deadline:
        await asyncio.sleep(0.01)
