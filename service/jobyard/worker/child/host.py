"""Main loop of a handler's child process: it runs the attempts that its worker sends, one at a time."""

import asyncio
import copy
import itertools
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from queue import SimpleQueue
from typing import Any

from jobyard.processes.child_process import Message, Parent
from jobyard.retry import DEFAULT
from jobyard.running import Requests
from jobyard.security.masking import Masker
from jobyard.steering import Snooze
from jobyard.store import outcomes
from jobyard.store.checkpoints import Fence
from jobyard.store.connect.database import Database, Row
from jobyard.store.connect.url import Address
from jobyard.store.failures import snooze_reason
from jobyard.telemetry import tracing
from jobyard.telemetry.announcer import Announcer
from jobyard.telemetry.logs import current_job
from jobyard.telemetry.process import own_enqueues, process_metrics
from jobyard.telemetry.sentry import client as sentry
from jobyard.telemetry.sentry.job_scope import JobScope
from jobyard.values import storable
from jobyard.values.enqueueable import Enqueueable
from jobyard.worker import exceptions, pickling, services
from jobyard.worker.base_attempt import BaseAttempt, LogSink, Runtime, Stop
from jobyard.worker.calling import call_in_thread
from jobyard.worker.child.exchange import Ending, ForwardedRequests
from jobyard.worker.handler import Handler
from jobyard.worker.layers import Layers
from jobyard.worker.logs.capture import capture_logging
from jobyard.worker.logs.pipe import LogSender
from jobyard.worker.offloading import track_offloading, wait_for_offloaded
from jobyard.worker.stacks import Stack

_PROGRESS_GAP = 0.1
_TO_FINISH_HOOKS = 0.5


class Host:
    """The process's main thread imports the user's code, and runs the event loop during each attempt."""

    def __init__(self, parent: Parent, loop: asyncio.AbstractEventLoop, after_import: Callable[[], None]) -> None:
        self.parent = parent
        self.loop = loop
        self._messages = parent.messages()
        _, database, Address.only, self._preparation, self._packed_layers = next(self._messages)
        self.database: Database = database
        self.log_pipe: int | None = None
        self.runtime = Runtime(loop, Announcer())
        track_offloading(loop)
        own_enqueues.clear()
        self._after_import = after_import
        self._handlers: dict[bytes, Handler] = {}
        self._layers: Layers | None = None
        self._orders: SimpleQueue[Message | None] = SimpleQueue()
        self._numbers = itertools.count()
        self._asked: dict[int, Future[Any]] = {}
        self.stop: Stop | None = None
        self.attempt: _ChildAttempt | None = None

    def serve(self) -> None:
        """Return when the worker hangs up."""
        threading.Thread(target=self._listen, name="jobyard-orders", daemon=True).start()
        self.parent.answer_queries(self._stack)
        while order := self._orders.get():
            ending = self._run(*order)
            for stream in (sys.stdout, sys.stderr):  # The process may be killed at any time from now.
                with suppress(OSError, ValueError):
                    stream.flush()
            self.parent.send("ended", ending)

    def ask(self, kind: str, name: str, argument: object) -> Future[Any]:
        number = next(self._numbers)
        answer = self._asked[number] = Future()
        answer.set_running_or_notify_cancel()
        self.parent.send(kind, number, name, argument)
        return answer

    def _listen(self) -> None:
        for message in self._messages:
            match message:
                case ("run", *order):
                    self._orders.put(tuple(order))
                case ("log", pipe):
                    os.set_inheritable(pipe, False)
                    self.log_pipe = pipe
                    capture_logging()
                case ("stop", why):
                    if why == "timed_out":
                        self.parent.send("stack", self._stack(every_task=False))
                    self.stop = why
                    self.loop.call_soon_threadsafe(self._interrupt, why)
                case ("answer", number, value, None):
                    self._asked.pop(number).set_result(value)
                case ("answer", number, _, error):
                    self._asked.pop(number).set_exception(error)
        self._orders.put(None)

    def _stack(self, *, every_task: bool = True) -> Stack | None:
        attempt = self.attempt
        return attempt.stack(every_task=every_task) if attempt else None

    def _interrupt(self, why: Stop) -> None:
        if self.attempt:
            self.attempt.interrupt(why)

    def _run(
        self, packed: bytes, row: Row, queue: str, max_attempts: int, carrier: dict[str, str], uses_sentry: bool
    ) -> Ending:
        try:
            handler, layers = self._load(packed)
        except BaseException as error:
            return Ending(error=self._portable(error, Masker()))
        attempt = self.attempt = _ChildAttempt(self, row, handler, queue, max_attempts)
        if uses_sentry or sentry.is_on():
            attempt.sentry_scope(self.database.address)
        self.parent.send("began")
        task: asyncio.Task[Any] = self.loop.create_task(self._call(attempt, layers, carrier))
        attempt.task = task
        while not task.done():
            # asyncio lets these two out of any task that a handler has started, and stops the loop for them.
            with suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_until_complete(asyncio.wait([task]))
        ending: Ending = task.result()
        if attempt.replay:
            self.loop.run_until_complete(attempt.replay.close(lambda: bool(self.stop)))
            ending.waits = attempt.waits
        if attempt.offloaded:
            # After a stop the worker kills this process, and so its threads, before the attempt ends.
            waiting = wait_for_offloaded(attempt, failed=ending.error is not None, give_up=lambda: bool(self.stop))
            self.loop.run_until_complete(waiting)
        attempt.send_progress()
        self.attempt = None
        if self.stop:
            self.loop.run_until_complete(self.runtime.announcer.finish(_TO_FINISH_HOOKS))
        ending.enqueues = process_metrics.take_enqueues()
        return replace(ending, stop_noticed=attempt.stop_noticed, done_items=tuple(attempt.done_items))

    def _load(self, packed: bytes) -> tuple[Handler, Layers]:
        if packed not in self._handlers:
            job = copy.copy(pickling.unpack_in_child(packed, self._preparation))
            job.process = False  # This is that process.
            self._handlers[packed] = Handler(job, DEFAULT)
        if self._layers is None:
            self._layers = pickling.unpack_in_child(self._packed_layers, self._preparation)
            self._after_import()
        return self._handlers[packed], self._layers

    async def _call(self, attempt: "_ChildAttempt", layers: Layers, carrier: dict[str, str]) -> Ending:
        tracing.continue_from(carrier)
        current_job.set(attempt)
        if attempt.sentry:
            attempt.sentry.enter()
        try:
            kwargs = attempt.handler.decode(attempt.row["args"])
            attempt.awaiting = attempt.handler.is_async
            if attempt.awaiting:
                result = await layers.around_async(attempt, attempt.handler.function, kwargs)
            else:
                result = await call_in_thread(attempt, self.runtime, layers, kwargs)
        except BaseException as error:
            unwound = attempt.waits.awaited is not None and not isinstance(error, Exception)
            ending = Ending(error=None if unwound else self._portable(error, attempt.masker, attempt.sentry))
            attempt.release(error)
            return ending
        finally:
            attempt.awaiting = False
        attempt.release(None)
        try:
            return Ending(storable.result_json(result))
        except BaseException as error:
            return Ending(note=exceptions.note_lost_result(attempt, attempt.masker, error, self.database.address))

    def _portable(
        self, error: BaseException, masker: Masker, scope: JobScope | None = None
    ) -> exceptions.RaisedInChild | Snooze:
        error = exceptions.unwrapped(error)
        if isinstance(error, Snooze):
            reason = snooze_reason(error.reason, masker, self.database.address)
            return Snooze(error.delay, reason, whole_key=error.whole_key)
        failure, kinds = exceptions.describe(error, masker, self.database.address), exceptions.kinds_of(error)
        return exceptions.RaisedInChild(failure, kinds, scope.note_for_worker(error, kinds) if scope else None)


class _ChildAttempt(BaseAttempt):
    """The `Running` behind the handler's context. What needs the database or the claim goes to the worker."""

    def __init__(self, host: Host, row: Row, handler: Handler, queue: str, max_attempts: int) -> None:
        self.row, self.handler = row, handler
        self._host, self._queue, self._max_attempts = host, queue, max_attempts
        self._progress: str | None = None
        self._reporting = threading.Lock()
        self._resting = False

    @property
    def runtime(self) -> Runtime:
        return self._host.runtime

    @property
    def requests(self) -> Requests:
        return ForwardedRequests(partial(self._send, "request"))

    @property
    def queue(self) -> str:
        return self._queue

    @property
    def max_attempts(self) -> int:
        return self._max_attempts

    def fence(self) -> Fence:
        fence: Fence = self._ask("fence")
        return fence

    def open_log(self) -> LogSink | None:
        host = self._host
        if host.log_pipe is None or host.attempt is not self:
            return None
        return LogSender(host.log_pipe, self, host.database.address)

    def notice_stop(self) -> bool:
        # Not `self.stop`, which the event loop sets: a busy async handler keeps that from running.
        self.stop_noticed |= self._host.stop is not None and not self.returned
        return self.stop_noticed

    def note_return(self) -> None:
        super().note_return()
        if self.returned:
            self._host.parent.send("returned")

    def report(self, progress: str) -> None:
        self._progress = progress
        if not self._resting:
            self.send_progress()

    def send_progress(self) -> None:
        """Send the latest report, and hold back later ones for a moment."""
        with self._reporting:
            self._resting = False
            progress, self._progress = self._progress, None
            if progress and self._host.attempt is self:
                self._resting = True
                self._host.parent.send("progress", progress)
                timer = threading.Timer(_PROGRESS_GAP, self.send_progress)
                timer.daemon = True
                timer.start()

    def follow_up(self, item: Enqueueable) -> None:
        self._ask("follow_up", pickling.pack(item, "A follow-up's job type"))

    async def _complete_in(self, conn: object, result: str | None) -> None:
        # It blocks for the worker's answers, which come at once: with a sync connection it must not suspend.
        await services.require_transaction(conn)
        completion = self._ask("begin_completion", result)
        try:
            accepted = await outcomes.complete_within(conn, self._host.database.schema, completion)
        except BaseException:
            self._ask("abandon_completion")
            raise
        self._ask("end_completion", accepted)

    def _ask(self, question: str, argument: object = None) -> Any:
        return self._send("ask", question, argument).result()

    def _send(self, kind: str, name: str, argument: object) -> Future[Any]:
        # A thread that the handler left behind must not act on the next attempt's job.
        if self._host.attempt is not self:
            raise self.lease_lost()
        return self._host.ask(kind, name, argument)
