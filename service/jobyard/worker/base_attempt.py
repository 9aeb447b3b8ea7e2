"""Base class of attempts: the part of `Running` that is the same in a worker and in its child process."""

import asyncio
import threading
from abc import abstractmethod
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeAlias, TypeVar

from jobyard.concurrency.blocking import finish
from jobyard.concurrency.threads import Threads
from jobyard.errors import LeaseLost
from jobyard.running import Running
from jobyard.security import job_secrets
from jobyard.security.masking import Masker
from jobyard.settings import framework
from jobyard.store.checkpoints import Fence, keep_within
from jobyard.store.connect import user_transaction
from jobyard.store.connect.database import Row
from jobyard.store.connect.url import Address
from jobyard.store.job_logs import Line
from jobyard.telemetry.announcer import Announcer
from jobyard.telemetry.sentry.job_scope import JobScope
from jobyard.values import secret_paths
from jobyard.values.arguments import Arguments
from jobyard.values.checkpoints import NO_WAITS, Entry, Waits
from jobyard.worker.checkpoints.caller import Caller, Ending
from jobyard.worker.checkpoints.replay import Replay
from jobyard.worker.exceptions import drop_tracebacks
from jobyard.worker.handler import Handler
from jobyard.worker.stacks import Stack, take_stack

T = TypeVar("T")
Stop: TypeAlias = Literal["timed_out", "cancelled", "interrupted"]


@dataclass(frozen=True)
class Runtime:
    """Where one process runs handlers and their hooks."""

    loop: asyncio.AbstractEventLoop
    announcer: Announcer
    threads: Threads = field(default_factory=Threads)
    thread: int = field(default_factory=threading.get_ident)
    """The one that runs the loop."""
    plain_masker: Masker = field(default_factory=Masker)
    """One that has learnt nothing. It is shared, so teach it nothing."""


class LogSink(Protocol):
    """Where an attempt's lines go."""

    def add(self, line: Line) -> None: ...
    def close(self, *, failed: bool) -> None: ...


class BaseAttempt(Running):
    """Its methods may be called from the handler's thread. It has no constructor, which would cost each job a call."""

    row: Row
    handler: Handler
    # Class-level defaults, because most attempts never set these and each assignment costs.
    duration = 0.0
    """It is 0 until the handler has ended."""
    task: "asyncio.Task[Any] | None" = None
    awaiting = False
    """Whether the handler is a coroutine that is under way, and so can be cancelled."""
    stop: Stop | None = None
    stop_noticed = False
    returned = False
    """Whether the handler got to its end in time, and did not stop early. Only layers may still be open."""
    unusual = False
    """Whether the handler asked for something that its ending must see to."""
    offloaded: "dict[Future[None], asyncio.Future[Any]] | None" = None
    """The unfinished calls that the handler has passed to threads: the end of each, and what the handler awaits."""
    programs: tuple[asyncio.SubprocessTransport, ...] = ()
    """Those that the handler has started through the loop. Some may have ended."""
    threads: list[int] | None = None
    """Those that are running its handler, or a call that the handler has passed on."""
    stack_at_timeout: Stack | None = None
    replay: Replay | None = None
    waits_in_child: Waits = NO_WAITS
    deps: Any = None
    returned_value: Any = None
    to_wait_for: "list[Coroutine[Any, Any, Any]] | tuple[()]" = ()
    sentry: JobScope | None = None
    log: LogSink | None = None
    done_items: "list[bytes] | tuple[()]" = ()
    _hooks: "list[Callable[[], object]] | tuple[()]" = ()
    _raised: tuple[BaseException, ...] = ()
    _saved: str | None = None
    _parents: tuple[str, str | None] | None = None
    _masker: Masker | None = None
    _learnt: tuple[object, object] = (None, None)
    """The saved state and the parents' results that the masker knows."""

    @property
    @abstractmethod
    def runtime(self) -> Runtime: ...

    @abstractmethod
    def open_log(self) -> LogSink | None:
        """For when it has no `log`. None if it has ended, or if its worker keeps no logs."""

    @property
    def arguments(self) -> Arguments:
        return self.handler.job.arguments

    @property
    def saved(self) -> str | None:
        return self._saved or self.row["saved"]

    @saved.setter
    def saved(self, state: str) -> None:
        self._saved = state

    @property
    def masker(self) -> Masker:
        """It knows the secrets in all that the handler has been given. Only an attempt that needs it pays for it."""
        if (masker := self._masker) is None:
            masker, paths = Masker(), self.handler.secrets
            options = job_secrets.decoded(self.row["options"])  # Unlike `read_options`, it cannot fail.
            own = secret_paths.from_json(options.get("secrets", ()) if isinstance(options, dict) else ())
            job_secrets.learn(masker, self.row, [*paths, *own])
            job_secrets.learn(masker, {"args": self.handler.job.arguments.stored_defaults}, paths)
            self._masker = masker
        saved, parents = self._saved, self._parents
        if saved is not self._learnt[0]:
            masker.learn(job_secrets.decoded(saved))
        if parents and parents is not self._learnt[1]:
            job_secrets.learn_parents(masker, *parents)
        self._learnt = saved, parents
        if self.replay:
            self.replay.teach(masker)
        return masker

    @property
    def text_masker(self) -> Masker:
        """It masks as `masker` does, but must be taught nothing. It is far cheaper if the job was given no secret."""
        row, handler, plain = self.row, self.handler, self.runtime.plain_masker
        if self._masker or handler.secrets or self._saved or self._parents or self.replay:
            return self.masker
        defaults = handler.job.arguments.stored_defaults.decode()
        given = f"{row['args']}{row['meta'] or ''}{row['options'] or ''}{row['saved'] or ''}{defaults}"
        # An escape could hide a name from the glance.
        return self.masker if "\\" in given or plain.glance.finds_hint(given) else plain

    async def parent_results(self) -> str:
        self._parents = await self.requests.parent_results()
        return self._parents[0]

    @property
    def has_run(self) -> bool:
        return bool(self.row["has_run"])

    @property
    def handler_task(self) -> "asyncio.Task[Any] | None":
        return self.task if self.handler.is_async else None

    def checkpoints(self) -> Replay:
        if self.duration:  # A task that the handler left behind
            raise self.lease_lost()
        if self.replay is None:
            self.replay, self.unusual = Replay(self), True
        return self.replay

    @property
    def waits(self) -> Waits:
        return self.replay.waits if self.replay else self.waits_in_child

    async def call_blocking(self, function: Callable[[], object]) -> Ending:
        threads = self.threads = [] if self.threads is None else self.threads

        def work() -> object:
            threads.append(threading.get_ident())
            try:
                with framework.current.around_thread() if framework.current else nullcontext():
                    return function()
            finally:
                threads.remove(threading.get_ident())

        return await self.runtime.threads.call(work)

    async def keep_in(self, conn: object, after: int, run: Entry) -> None:
        if not await keep_within(conn, self.fence(), after, run):
            raise self.lease_lost()

    @abstractmethod
    def fence(self) -> Fence: ...

    def sentry_scope(self, address: Address) -> JobScope:
        """Only if the app uses Sentry."""
        row = self.row
        self.sentry = self.sentry or JobScope(
            row["id"], row["type"], self.queue, row["attempt"], lambda: self.masker, address.redact
        )
        return self.sentry

    def interrupt(self, why: Stop) -> None:
        """Tell the handler to stop. The first reason stands.

        Once it has returned, only a timeout ends its layers: cutting a commit short would repeat the work.
        """
        if self.stop is None and (why == "timed_out" or not self.returned):
            self.stop = why
            if why == "timed_out":
                self.note_timeout()
            self._call_hooks()
            if self.awaiting and self.task:
                self.stop_noticed = True
                self.task.cancel()

    def stack(self, *, every_task: bool = False) -> Stack:
        """Where the handler is, if it runs in this process. It is safe from any thread."""
        return take_stack(self.task, self.threads or (), self.runtime.thread, every_task=every_task)

    def note_timeout(self) -> None:
        """Keep where the handler is, for the attempt's error. The first look stands."""
        if self.stack_at_timeout is None and self.task and not self.handler.packed:
            self.stack_at_timeout = self.stack()

    def notice_stop(self) -> bool:
        if self.stop is not None and not self.returned:
            self.stop_noticed = True
        return self.stop_noticed

    def note_return(self) -> None:
        self.returned = not self.stop_noticed and self.stop != "timed_out"

    def note_error(self, error: BaseException) -> None:
        self._raised, self.unusual = (*self._raised, error), True

    def release(self, error: BaseException | None) -> None:
        """Once the outcome is known, free the handler's locals, with no need for a garbage collection."""
        self._hooks, self.returned_value, self.to_wait_for = (), None, ()
        if self.stop is None:  # Otherwise a hook may still be using them.
            self.deps = None
        drop_tracebacks(error, *self._raised)
        self._raised = ()

    def on_stop(self, hook: Callable[[], object]) -> None:
        if not self._hooks:
            self._hooks, self.unusual = [], True
        self._hooks.append(hook)
        if self.stop is not None:
            self.runtime.loop.call_soon_threadsafe(self._call_hooks)

    def mark_done(self, items: list[bytes]) -> None:
        if not self.done_items:
            self.done_items = []
        self.done_items.extend(items)

    def wait(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return Caller().wait(self.runtime.loop, coroutine)

    def complete_in(self, conn: object, result: str | None) -> Coroutine[Any, Any, None]:
        return at_once_if_sync(conn, self._complete_in(conn, result))

    def lease_lost(self) -> LeaseLost:
        return LeaseLost(f"This attempt no longer holds job {self}: it has completed, or gone to another worker.")

    @abstractmethod
    async def _complete_in(self, conn: object, result: str | None) -> None:
        """With a sync connection it must not suspend."""

    def _call_hooks(self) -> None:
        while self._hooks and not (self.duration or self.returned):
            self.stop_noticed = True
            hook, what = self._hooks.pop(0), f"The on_cancel hook of job {self}"
            if self.handler.is_async:
                self.runtime.announcer.call(what, hook)
            else:  # What a sync handler registers may block, as the handler does.
                self.runtime.announcer.call(what, self.runtime.threads.result_of, hook)

    def __str__(self) -> str:
        return f"{self.row['type']} {self.row['id']}"


def at_once_if_sync(conn: object, work: Coroutine[Any, Any, None]) -> Coroutine[Any, Any, None]:
    """Do work on a sync connection now: `wait` would move it to the loop's thread, where Django has another one."""
    if not user_transaction.blocks(conn):
        return work
    finish(work)
    return asyncio.sleep(0)
