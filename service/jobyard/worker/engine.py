"""Engine: it wires a worker's loops together, starts them, and shuts them down."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from time import monotonic

from jobyard.concurrency.loop import Loop, until, why_stuck
from jobyard.errors import DatabaseError, JobyardError
from jobyard.events import Event
from jobyard.incidents.watch import TO_LEAVE, Watch, WatchThread
from jobyard.store import upkeep, workers
from jobyard.store.connect.database import DEADLINE, Connection, Database
from jobyard.store.connect.sharing import SharedConnection, SparingPool
from jobyard.store.declarations import publish
from jobyard.telemetry.metrics import WorkerMetrics
from jobyard.upkeep.promoter import Promoter
from jobyard.upkeep.pruner import Pruner
from jobyard.upkeep.rescuer import Rescuer
from jobyard.upkeep.scheduler import Scheduler
from jobyard.values.durations import format_duration
from jobyard.worker.child.pool import Children
from jobyard.worker.claimer import Claimer
from jobyard.worker.completer import Completer
from jobyard.worker.config import Config
from jobyard.worker.executor import Executor
from jobyard.worker.flags import FlagWatcher
from jobyard.worker.heartbeat import Heartbeat
from jobyard.worker.hints import route_hints
from jobyard.worker.inspector import Inspector
from jobyard.worker.lease import Lease
from jobyard.worker.listener import Listener
from jobyard.worker.logs.writer import LogWriter
from jobyard.worker.program import Program
from jobyard.worker.registrar import Registrar
from jobyard.worker.services import Services
from jobyard.worker.slots import Slots
from jobyard.worker.vitals import Vitals
from jobyard.worker.watchdog import Watchdog

log = logging.getLogger("jobyard")

TO_OBEY = 1.0  # Seconds for handlers to end once they are told to,
_TO_WRITE = 2.0  # and then for the last outcomes to be written.
_STUCK_AFTER = 4 * DEADLINE


class Engine:
    """One run of a worker. It is made inside the event loop that it runs on."""

    def __init__(
        self,
        database: Database,
        config: Config,
        program: Program,
        metrics: WorkerMetrics,
        metrics_address: str | None = None,
    ) -> None:
        self.database = database
        self.config = config
        self._metrics_address = metrics_address
        self._announcer = announcer = program.announcer
        self._pool = pool = SparingPool(database, "upkeep", 3)
        claims, outcomes = SharedConnection(database, "claimer"), Connection(database, "completer")
        self._connections = claims, outcomes
        self.services = Services(database, announcer, program.enqueue_middleware, config.lost_after)
        if config.keep_logs != "none":
            self.services.log_writer = LogWriter(database, failed_only=config.keep_logs == "failed")
        self.children = Children(database, program, self.services)
        self._executor = Executor(
            database.address,
            self.services,
            program.layers,
            self.children,
            metrics,
            spans_as_children=config.trace_mode == "child",
            log_jobs=config.log_jobs,
        )
        self.completer = Completer(outcomes, announcer, self._on_requeued)
        self.slots = Slots(
            config.concurrency,
            config.queues,
            self._executor,
            on_outcome=self.completer.add,
            on_need_jobs=lambda: self.claimer.wake(),
        )
        self.flags = FlagWatcher(config.forbidden_flags or (), program.unfit_flag, self._on_flags)
        about: dict[str, object] = {
            "concurrency": config.concurrency,
            "queues": config.queues,
            "release": config.release,
            "types": sorted(program.handlers),
            "secrets": {name: each.secrets for name, each in program.handlers.items()},
            "declarations": publish({name: each.job for name, each in program.handlers.items()}),
            "schedules": config.known_schedules,
            "metrics_address": metrics_address,
        }
        self.watchdog = Watchdog(self.slots, config.shutdown_grace)
        self.inspector = Inspector(self.slots, self.children, self.services.runtime, self.watchdog, lambda: self.loops)
        self.heartbeat = Heartbeat(database, self.slots, config.lost_after, about, self.flags, self, self.inspector)
        handlers = {name: each.with_default_timeout(config.timeout) for name, each in program.handlers.items()}
        self.claimer: Claimer = Claimer(
            *(claims, handlers, self.slots, self.completer, self.heartbeat),
            *(self.flags, metrics, config.poll_interval),
        )
        self.lookout = self.claimer.lookout
        self.promoter = Promoter(
            pool, metrics, announcer, config.poll_interval, self.lookout.poll_now, lambda: self.heartbeat.peers.delay()
        )
        self.rescuer = Rescuer(pool, metrics, announcer, self._worker_id, config.lost_after)
        functions = {each.name: each.function for each in config.schedules if each.function}
        self.scheduler = Scheduler(pool, config.poll_interval, functions, self._worker_id, announcer.announce, metrics)
        # Its peers may lack the functions of its schedules.
        for loop in (self.promoter, self.rescuer, *(() if functions else [self.scheduler])):
            loop.stretch = lambda rest: self.heartbeat.peers.upkeep_rest(rest)
        self.registrar = Registrar(pool, config, self.heartbeat, self.scheduler.wake)
        channels = route_hints(self.lookout, self.promoter, self.slots, self.heartbeat)
        self.listener = Listener(claims, config.listen, channels, self.on_lease)
        self.heartbeat.listening = lambda: self.listener.listening
        vitals = Vitals(
            config.concurrency,
            metrics.lag,
            self.slots,
            self.heartbeat,
            self.listener,
            self.why_unhealthy,
            self.why_not_ready,
        )
        self.watch = WatchThread(Watch(database, config.notify or (), config.console_url))
        self.replaceable = False
        """Whether a hung handler gets the process replaced, and so is no reason to fail the health check."""
        self.made_way = False
        """Whether it has stopped claiming, so that its process can be replaced."""
        self.loops: list[Loop] = [
            *(self.claimer, self.completer, self.listener, self.flags, self.services.reporter),
            *(self.promoter, self.rescuer, Pruner(pool), self.registrar, self.scheduler, self.watchdog, vitals),
        ]
        metrics.state = vitals.collect
        self._tasks: list[asyncio.Task[None]] = []
        self._lingering: asyncio.Task[None] | None = None
        self._hurried = False

    async def start(self, on_broken: Callable[[JobyardError], None], *, watch: bool) -> None:
        """Raises if the database or its schema cannot be used. After this, no outage ends the run."""
        self._announcer.announce(Event("worker.starting"))
        await self._pool.check_schema()
        for job_type, seconds in self.config.type_retention.items():  # First, or a shorter general one could take them.
            await upkeep.set_type_retention(self._pool, job_type, seconds)
        if self.config.retention:
            await upkeep.set_retention(self._pool, self.config.retention)
        await self.heartbeat.start()
        if watch:
            self.watch.start()

        def on_ended(task: asyncio.Task[None]) -> None:
            if self._tasks:
                how = "was cancelled" if task.cancelled() else f"raised {task.exception()!r}"
                on_broken(JobyardError(f"The task {task.get_name()!r} {how}. Start the worker again."))

        self._tasks = [asyncio.create_task(loop.run(), name=f"jobyard {loop.name}") for loop in self.loops]
        for task in self._tasks:
            task.add_done_callback(on_ended)
        queues = ", ".join(f"{name} ({limit})" for name, limit in self.config.queues.items())
        log.info("Worker started with %d slots, on queues %s.", self.config.concurrency, queues)
        if self._metrics_address:
            log.info("Its metrics are at http://%s/metrics, beside /health and /ready.", self._metrics_address)
        self._announcer.announce(Event("worker.started"))

    def set_quiet(self, quiet: bool) -> None:
        self.heartbeat.ask_quiet(quiet)
        if quiet:
            self.on_quiet(True)

    @property
    def idle(self) -> bool:
        return self.completer.idle and not self.claimer.in_flight and next(self.slots.claimed(), None) is None

    def hurry(self) -> None:
        """Cut the grace period short."""
        self._hurried = True

    async def shut_down(self) -> None:
        """Returns within the grace period and a few seconds, whatever handlers and the database do.

        If a handler will not end, the worker keeps its lease, in the background, for as long as that runs.
        """
        if not self._tasks:
            if self.heartbeat.lease.good_until:
                await self._retire()
            self._close()
            return
        running = self.slots.running
        self._announcer.announce(Event("worker.stopping"))
        self.begin_draining()
        if healthy := len(running - self.watchdog.hung):
            grace = format_duration(self.config.shutdown_grace)
            log.info("Stopping. Waiting up to %s for %d running jobs.", grace, healthy)
        try:
            await until(
                lambda: self._hurried or (running <= self.watchdog.hung and self.completer.idle),
                self.config.shutdown_grace,
            )
            self.slots.interrupt("interrupted", lambda _: True)
            await until(lambda: running <= self.watchdog.hung, TO_OBEY)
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
        self._announcer.announce(Event("worker.stopped"))
        await self._announcer.finish(TO_OBEY)

    def why_unhealthy(self) -> str | None:
        """A database outage is no reason: a restart would not help."""
        if (stalled := self.heartbeat.stalled_for) > self.config.lost_after:
            return f"the event loop has been blocked for {format_duration(stalled)}"
        return self.why_stuck((*self.loops, self.heartbeat))

    def why_stuck(self, loops: Iterable[Loop]) -> str | None:
        if not self.replaceable and (hung := self.watchdog.finding):
            return hung
        if (refused := self.completer.refused_for) > _STUCK_AFTER:
            return f"the database has refused a job's outcome for {format_duration(refused)}"
        return why_stuck(loops, _STUCK_AFTER + self.config.poll_interval)

    def why_not_ready(self) -> str | None:
        if self.heartbeat.state != "running":
            return "shutting down"
        if not self._tasks:
            return "starting"
        if self.heartbeat.problem or self.heartbeat.lease.good_until < monotonic():
            return "not connected to the database"
        if not self.claimer.claiming:
            return "quiet"
        if self.completer.failing:
            return "unable to write outcomes"
        if self.registrar.starting:
            return "registering schedules"
        return self.why_unhealthy()

    def on_lease(self) -> None:
        """The worker is in touch again, or no longer stands by, and may have missed something."""
        self._executor.look_for_telemetry()
        self.lookout.poll_now()
        for loop in (self.promoter, self.rescuer, self.scheduler, self.registrar):
            loop.wake()

    def on_reconnected(self) -> None:
        """The heartbeat's connection had died, so the others may have too, without a word. Do not wait to see."""
        for connection in self._connections:
            connection.close()
        self._pool.close()
        self.on_lease()

    def on_lease_lost(self, lease: Lease) -> None:
        self.slots.interrupt("interrupted", lambda attempt: attempt.lease is lease)
        self._announcer.announce(Event("worker.lost_lease"))

    def on_quiet(self, quiet: bool) -> None:
        if self.heartbeat.state != "running" or quiet != self.claimer.claiming:
            return
        log.info("Worker is quiet: it claims no more jobs." if quiet else "Worker claims jobs again.")
        if quiet:
            self._stop_claiming()
        else:
            self.claimer.claiming = True
            self.lookout.poll_now()

    def begin_draining(self) -> None:
        self.services.stopping = True
        self.heartbeat.state = "draining"
        self._stop_claiming()
        self.heartbeat.beat_now()

    def _stop_claiming(self) -> None:
        self.claimer.claiming = False
        self.slots.give_up()

    def _worker_id(self) -> int:
        return self.heartbeat.lease.worker_id

    async def _write_last_outcomes(self) -> None:
        self.completer.last_chance = True
        await until(lambda: self.completer.idle and not self.claimer.in_flight, _TO_WRITE)

    async def _linger(self) -> None:
        try:
            await until(lambda: not self.slots.running)
            await self._write_last_outcomes()
            await self._retire()
        finally:
            self._close()

    async def _retire(self) -> None:
        self.heartbeat.needed = lambda: False
        self.watch.stop()
        try:
            if writer := self.services.log_writer:
                await writer.finish(_TO_WRITE)
            if unwritten := self.completer.unwritten():
                log.error("%d outcomes could not be written. Those jobs will run again.", len(unwritten))
            else:
                with suppress(DatabaseError, TimeoutError):
                    async with asyncio.timeout(TO_OBEY):
                        await workers.retire(self._pool, self.heartbeat.lease.worker_id)
                log.info("Worker stopped.")
            await self.children.finish()
            await until(lambda: not self.watch.on_duty, TO_LEAVE)
        finally:
            self._close()

    def _close(self) -> None:
        tasks, self._tasks = self._tasks, []
        for task in tasks:
            task.cancel()
        for connection in self._connections:
            connection.close()
        self._pool.close()
        self.watch.stop()
        self.services.close()
        self.children.close()
        # A thread that is still running must keep the lease, even when the event loop has gone.
        left, threads = list(self.slots.running), self.services.runtime.threads
        if left:
            self.heartbeat.state = "stopping"
        self.heartbeat.needed = lambda: bool(left) and (threads.any_alive() or any(each.offloaded for each in left))
        self.heartbeat.beat_now()

    def _on_flags(self) -> None:
        self.slots.give_up()
        self.heartbeat.beat_now()  # Upkeep chooses among a limit key's jobs by the flags that it is told.
        self.lookout.poll_now()

    def _on_requeued(self, queues: set[str]) -> None:
        for queue in queues:
            self.lookout.hint(queue)
        if queues and not self.listener.listening:
            self.promoter.wake()  # It has not heard that a limit has room, or that a step has ended.
