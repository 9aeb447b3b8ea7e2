"""Pool of child processes, for job types with `process=True`. The other end is in `host`."""

import asyncio
import os
import pickle
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any
from uuid import UUID
from weakref import WeakKeyDictionary

from jobyard.errors import ChildDied, JobyardError
from jobyard.processes.child_process import Child
from jobyard.store.connect.database import Database
from jobyard.store.connect.url import Address
from jobyard.telemetry import export, tracing
from jobyard.worker import pickling
from jobyard.worker.attempt import Attempt
from jobyard.worker.child.exchange import Ending
from jobyard.worker.logs.pipe import LogReceiver
from jobyard.worker.program import Program
from jobyard.worker.services import Services
from jobyard.worker.stacks import Stack, stack_in_dump

_TO_IMPORT = 60.0  # Seconds that starting a child may add to a timeout.
_TO_OBEY = 0.5  # For a handler's hooks and cleanup, within the second that a shutdown gives it.
_TO_EXIT = 1.0
_TO_ANSWER = 0.5
_IDLE_FOR = 300.0


class Children:
    """As many as there are such attempts running. One is reused unless its attempt was told to stop."""

    def __init__(self, database: Database, program: Program, services: Services) -> None:
        self._database = database
        self._program = program
        self._services = services
        self._loop = asyncio.get_running_loop()
        self._all: set[Child] = set()
        self._idle: dict[Child, asyncio.TimerHandle] = {}
        self._busy: dict[Attempt, Child] = {}
        self._logs: WeakKeyDictionary[Child, LogReceiver] = WeakKeyDictionary()

    async def run(self, attempt: Attempt) -> object:
        """Return or raise as the handler did. If it was told to stop, its process has ended by then."""
        attempt.awaiting = True
        while True:
            reused = self._take_idle()
            child = reused or await self._start()
            run, ending = _ChildRun(attempt, child, self._services), None
            self._busy[attempt] = child
            if lines := self._logs.get(child):
                lines.switch_to(attempt)
            try:
                ending = await run.serve()
            finally:
                del self._busy[attempt]
                if lines:
                    lines.switch_to(None)
                if ending and run.began and attempt.stop is None:
                    self._idle[child] = self._loop.call_later(_IDLE_FOR, self._dismiss, child)
                else:
                    child.kill()
            # An idle child may have died just as it was taken.
            if ending or run.began or attempt.stop or not reused:
                break
        attempt.awaiting = False
        if child not in self._idle:
            await child.ended()
            attempt.stack_at_timeout = attempt.stack_at_timeout or stack_in_dump(child.dump())
        if ending:
            return ending.apply_to(attempt)
        cut_short = run.began and attempt.stop in (None, "interrupted")
        final = cut_short and not await self._services.may_restart(attempt)
        raise ChildDied(f"The handler's process {child.fate}.", final=final)

    def unread_ending(self, attempt: Attempt) -> Ending | None:
        """How its handler has ended, if it has. It is only for an event loop that will never run again."""
        messages = self._busy[attempt].unread() if attempt in self._busy else []
        return next((message[1] for message in messages if message[0] == "ended"), None)

    async def stacks(self, attempts: Sequence[Attempt]) -> dict[Attempt, Stack | None]:
        """None for a child that does not answer at once. It is for the heartbeat's thread alone."""
        asked = {attempt: child for attempt in attempts if (child := self._busy.get(attempt))}
        answers = await asyncio.gather(*(child.query(_TO_ANSWER) for child in asked.values()))
        # A child that has moved on meanwhile has answered for another job.
        return {each: it for each, it in zip(asked, answers, strict=True) if self._busy.get(each) is asked[each]}

    async def finish(self) -> None:
        """Give idle children a moment to send their spans and exit."""
        idle = list(self._idle)
        for child in idle:
            self._dismiss(child)
        with export.waiting_for_others(), suppress(TimeoutError):
            async with asyncio.timeout(_TO_EXIT):
                for child in idle:
                    await child.ended()

    def close(self) -> None:
        for child in list(self._idle):
            self._dismiss(child)
        for child in self._all:
            child.kill()

    async def _start(self) -> Child:
        lines = LogReceiver() if self._services.log_writer else None
        log_pipe = [lines.theirs] if lines else []
        try:
            child = await Child.start("jobyard.runner.handler_process", *log_pipe)
        finally:
            for end in log_pipe:
                os.close(end)
        if lines:
            self._logs[child] = lines
        self._all = {child, *(other for other in self._all if other.alive)}
        packed = [self._program.packed_layers, *(each.packed for each in self._program.handlers.values())]
        child.send("hello", self._database, Address.only, pickling.import_settings(packed), self._program.packed_layers)
        child.send("log", *log_pipe)
        return child

    def _take_idle(self) -> Child | None:
        while self._idle:
            child, timer = self._idle.popitem()  # The latest, so that spare ones grow old and go.
            timer.cancel()
            if child.alive:
                return child
        return None

    def _dismiss(self, child: Child) -> None:
        self._idle.pop(child).cancel()
        child.hang_up()
        self._loop.call_later(_TO_EXIT, child.kill)


class _ChildRun:
    """One attempt in one child: it does for the handler what only the worker can."""

    def __init__(self, attempt: Attempt, child: Child, services: Services) -> None:
        self.began = False
        self._attempt = attempt
        self._child = child
        self._services = services
        self._timer: asyncio.TimerHandle | None = None
        self._requests: set[asyncio.Task[None]] = set()
        self._completion = ExitStack()

    async def serve(self) -> Ending | None:
        """None if the process ended first."""
        attempt = self._attempt
        row = {name: UUID(bytes=it.bytes) if isinstance(it, UUID) else it for name, it in attempt.row.items()}
        telemetry = tracing.current_carrier(), attempt.sentry is not None
        self._child.send("run", attempt.handler.packed, row, attempt.queue, attempt.max_attempts, *telemetry)
        self._time_out_after(_TO_IMPORT)
        try:
            while message := await self._receive():
                match message:
                    case ("began",):
                        self.began = True
                        self._time_out_after(0)
                    case ("returned",):
                        attempt.note_return()
                    case ("stack", stack):
                        attempt.stack_at_timeout = stack
                    case ("progress", progress):
                        attempt.report(progress)
                    case ("request", number, name, arguments):
                        request = asyncio.create_task(self._carry_out(number, name, arguments))
                        self._requests.add(request)
                        request.add_done_callback(self._requests.discard)
                    case ("ask", number, question, argument):
                        self._answer(number, question, argument)
                    case ("ended", Ending() as ending):
                        return ending
            return None
        finally:
            if self._timer:
                self._timer.cancel()
            for request in self._requests:
                request.cancel()
            self._abandon_completion()

    async def _receive(self) -> tuple[Any, ...] | None:
        try:
            return await self._child.receive()
        except asyncio.CancelledError:
            if self._attempt.stop is None:
                raise
        assert self._attempt.task
        self._attempt.task.uncancel()
        self._child.send("stop", self._attempt.stop)
        if self._attempt.stop == "timed_out":
            self._attempt.runtime.loop.call_later(_TO_OBEY / 2, self._dump_if_silent)
        self._attempt.runtime.loop.call_later(_TO_OBEY if self.began else 0, self._child.kill)
        return await self._child.receive()

    def _dump_if_silent(self) -> None:
        """It sends no stack while C code holds the GIL."""
        if self._attempt.stack_at_timeout is None and not self._attempt.returned:
            self._child.ask_for_dump()

    def _time_out_after(self, extra: float) -> None:
        if self._timer:
            self._timer.cancel()
        if timeout := self._attempt.timeout:
            self._timer = self._attempt.runtime.loop.call_later(timeout + extra, self._attempt.interrupt, "timed_out")

    def _answer(self, number: int, question: str, argument: Any) -> None:
        """The child blocks for these answers, so they are given at once."""
        attempt = self._attempt
        answer: object = None
        try:
            if question == "follow_up":
                attempt.follow_up(pickle.loads(argument))
            elif question == "fence":
                answer = attempt.fence()
            elif question == "begin_completion":
                attempt.unusual = True
                answer = self._completion.enter_context(self._services.own_completion(attempt, argument))
            elif question == "end_completion":
                self._completion.close()
                self._services.note_own_completion(attempt, accepted=argument)
            else:
                self._abandon_completion()
        except Exception as error:
            self._refuse(number, error)
        else:
            self._child.send("answer", number, answer, None)

    async def _carry_out(self, number: int, name: str, arguments: tuple[Any, ...]) -> None:
        """Any method of `Requests`."""
        try:
            if name == "start_join":
                arguments = arguments[0], pickle.loads(arguments[1])
            self._child.send("answer", number, await getattr(self._attempt.requests, name)(*arguments), None)
        except Exception as error:
            self._refuse(number, error)

    def _refuse(self, number: int, error: Exception) -> None:
        # Only our own errors are sure to be there to unpickle.
        ours = type(error).__module__ == JobyardError.__module__
        self._child.send("answer", number, None, error if ours else JobyardError(f"{type(error).__name__}: {error}"))

    def _abandon_completion(self) -> None:
        with suppress(Exception), self._completion:
            raise JobyardError("The handler's process did not complete the job.")
