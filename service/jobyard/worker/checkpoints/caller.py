"""Caller: a sync handler's thread while it is in `ctx.wait`. It runs the sync functions of `ctx.run` meanwhile.

So those functions have the handler's own connection, session and other thread-bound state.
"""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeAlias, TypeVar

from jobyard.errors import InvalidInput

T = TypeVar("T")
Ending: TypeAlias = tuple[object, BaseException | None]

current_caller: "contextvars.ContextVar[Caller | None]" = contextvars.ContextVar("jobyard.caller", default=None)


class Suspended(BaseException):
    """It unwinds a handler that must wait or stop. It is no `Exception`, so that it is not caught by chance."""


class Caller:
    task: "asyncio.Task[Any] | None" = None
    """The one that runs the coroutine."""
    suspended = False

    def __init__(self) -> None:
        self._calls: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._working = False

    @property
    def free(self) -> bool:
        return self.task is not None and not self._working

    def wait(self, loop: asyncio.AbstractEventLoop, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine on the loop."""
        if asyncio._get_running_loop() is loop:
            coroutine.close()
            raise InvalidInput("ctx.wait is for sync handlers. In an async one, use await.")
        ended = asyncio.run_coroutine_threadsafe(self._run(coroutine), loop)
        ended.add_done_callback(lambda _: self._calls.put(None))
        while call := self._calls.get():
            call()
        if self.suspended:
            raise Suspended
        return ended.result()

    def call(self, function: Callable[[], object]) -> "asyncio.Future[Ending]":
        """On the loop, and only while it is `free`. Exceptions come as values: a future refuses some of them."""
        ended, context = Future[Ending](), contextvars.copy_context()

        def work() -> None:
            ending: Ending
            try:
                ending = context.run(function), None
            except BaseException as error:
                ending = None, error
            self._working = False
            ended.set_result(ending)

        ended.set_running_or_notify_cancel()
        self._working = True
        self._calls.put(work)
        return asyncio.wrap_future(ended)

    async def _run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        self.task = asyncio.current_task()
        current_caller.set(self)
        try:
            return await coroutine
        finally:
            self.task = None
