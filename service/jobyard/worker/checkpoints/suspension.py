"""Suspension: it decides when a handler that has met a wait can do no more, and then unwinds it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any, TypeVar

from jobyard.concurrency.loop import until
from jobyard.errors import InvalidInput
from jobyard.worker.checkpoints.branches import Parents, Task, branches, only_waits_for_tasks
from jobyard.worker.checkpoints.caller import Caller, Suspended, current_caller

log = logging.getLogger("jobyard")
T = TypeVar("T")
PATIENCE = 5.0
"""Seconds for a branch that is at work outside any checkpoint to reach its next one."""
_TURNS = 8
_FIRST_GAP, _LONGEST_GAP = 0.001, 0.1


class Suspension:
    """A wait that cannot end is *parked*. The job is suspended once every other branch has ended or is parked too.

    The handler's task is then cancelled. An exception from the wait would not do: `gather` and `asyncio.wait` can turn
    that into a value, and the handler would go on as if the wait were over.
    """

    def __init__(self, handler_task: Callable[[], "Task | None"]) -> None:
        self.awaited: list[str] | None = None
        """The names of the parked waits, once the job is suspended."""
        self.closed = False
        self.busy = 0
        """How many checkpoints are under way, and not parked."""
        self._handler_task = handler_task
        self._callers: set[Caller] = set()
        self._visitors: set[Task] = set()
        self._parked: dict[Task, str] = {}
        self._shielded: set[asyncio.Future[Any]] = set()
        self._tree: Parents = {}
        self._watcher: Task | None = None
        self._progress_at = 0.0

    def enter(self) -> Task:
        """The current task has reached a checkpoint."""
        task, caller = asyncio.current_task(), current_caller.get()
        root = caller.task if caller and caller.task else self._handler_task()
        if task is None or (root is not None and root.get_loop() is not task.get_loop()):
            raise InvalidInput("A checkpoint must run on the worker's event loop. In a sync handler, use ctx.wait.")
        if self.closed:
            raise Suspended
        if caller and caller not in self._callers:
            self._callers = {caller, *(each for each in self._callers if each.task)}
        if task is not root and task not in self._visitors:
            self._visitors.add(task)
            task.add_done_callback(self._visitors.discard)
        self._progress_at = monotonic()
        return task

    def leave(self) -> None:
        self.busy -= 1
        self._progress_at = monotonic()

    def tree_with(self, task: Task) -> Parents:
        """The handler's branches, as they were at some time when this task was among them."""
        if task not in self._tree:
            self._tree = branches(self._roots())
        return self._tree

    def shielded(self, work: Awaitable[T]) -> "asyncio.Future[T]":
        """Work that goes on if its caller is cancelled. The attempt does not end before it."""
        future = asyncio.ensure_future(work)
        self._shielded.add(future)
        future.add_done_callback(self._shielded.discard)
        # With its caller gone, asyncio would log an expected error, such as a lost lease, as one that nobody has seen.
        future.add_done_callback(lambda done: done.cancelled() or done.exception())
        return asyncio.shield(future)

    @contextmanager
    def parked(self, task: Task, name: str) -> Iterator[None]:
        """The job may be suspended at any moment in here. Should the wait end just then, the database sees that."""
        self._parked[task] = name
        self.busy -= 1
        if self._watcher is None or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch())
        try:
            yield
        finally:
            self.busy += 1
            del self._parked[task]

    def start_over(self) -> None:
        """No more checkpoints begin, and the job runs again at once."""
        self.awaited, self.closed = [], True

    async def close(self, told_to_stop: Callable[[], bool]) -> None:
        """The handler has ended. Functions that it left under way, as when `gather` raises, get to be kept."""
        self.closed = True
        if self._watcher:
            self._watcher.cancel()
        for task in self._parked:
            task.cancel()
        if self.busy:
            await until(lambda: not self.busy or told_to_stop(), gap=_FIRST_GAP * 5)
            for task in self._visitors:
                task.cancel()
            await until(lambda: not self.busy, _LONGEST_GAP, _FIRST_GAP)
        while self._shielded:
            await asyncio.wait(self._shielded)
        self._tree, self._watcher = {}, None

    def _roots(self) -> list[Task]:
        """The tasks of `ctx.wait`, or else the handler's."""
        own = self._handler_task()
        return [caller.task for caller in self._callers if caller.task] or ([own] if own else [])

    async def _watch(self) -> None:
        gap = _FIRST_GAP
        while self._parked and not self.closed:
            resting = self._resting()
            if len(resting) > 1:
                for _ in range(_TURNS):  # One may have just ended, and whoever waits for it has yet to hear.
                    await asyncio.sleep(0)
            if resting and resting == self._resting():
                self._warn_of_work_in(resting)
                self._suspend()
            else:
                await asyncio.sleep(gap)
                gap = min(gap * 2, _LONGEST_GAP)

    def _resting(self) -> set[Task]:
        """All branches, if the job can be suspended now. Otherwise none."""
        if self.busy or self._shielded or self.closed or not self._parked:
            return set()
        tasks = set(branches((*self._roots(), *self._visitors)))
        out_of_patience = monotonic() - self._progress_at > PATIENCE
        return tasks if out_of_patience or not any(map(self._at_work, tasks)) else set()

    def _at_work(self, task: Task) -> bool:
        return task not in self._parked and not only_waits_for_tasks(task)

    def _warn_of_work_in(self, tasks: set[Task]) -> None:
        if task := next(filter(self._at_work, tasks), None):
            log.warning(
                "The branch %s reached no checkpoint in %g s, so it is cancelled until the job wakes. "
                "If it was doing slow work, put that in ctx.run.",
                getattr(task.get_coro(), "__qualname__", task.get_name()),
                PATIENCE,
            )

    def _suspend(self) -> None:
        self.awaited, self.closed = list(self._parked.values()), True
        for caller in self._callers:
            caller.suspended = True
        own = self._handler_task()
        roots = {*self._roots(), *([own] if own else [])}
        # A cancellation passes down to whatever a task waits for. A second one would cut its cleanup short.
        for task in (*roots, *self._visitors.difference(branches(roots))):
            task.cancel()
