"""Thread pool for sync handlers."""

import asyncio
import contextvars
import inspect
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import TypeAlias

_Ending: TypeAlias = tuple[object, BaseException | None]
_Call: TypeAlias = tuple[Callable[[], object], contextvars.Context, object, asyncio.Future[_Ending]]
"""The function and its context, the task that waits for it, and what that task awaits."""


class Threads:
    """As many threads as there are sync handlers running, reused. It serves one event loop.

    Unlike the standard pool's they are daemons, so a handler that never ends cannot keep the process
    from exiting.
    """

    def __init__(self) -> None:
        self._work: SimpleQueue[_Call | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._idle = 0
        self._ended: deque[tuple[object, asyncio.Future[_Ending], _Ending]] = deque()
        self._loop_woken = False
        self.undelivered: dict[object, _Ending] = {}
        """The endings of calls whose tasks have not yet resumed, by task. A blocked event loop leaves them here."""

    async def call(self, function: Callable[[], object]) -> _Ending:
        """What the function returned or raised. Exceptions come as values: a future refuses some of them."""
        loop = asyncio.get_running_loop()
        ended: asyncio.Future[_Ending] = loop.create_future()
        task = asyncio.current_task(loop)
        if self._idle:
            self._idle -= 1
        else:
            thread = threading.Thread(target=self._serve, name=f"jobyard-{len(self._threads) + 1}", daemon=True)
            thread.start()
            self._threads.append(thread)
        self._work.put((function, contextvars.copy_context(), task, ended))
        try:
            return await ended
        finally:
            self.undelivered.pop(task, None)

    async def result_of(self, function: Callable[[], object]) -> object:
        """Call a function, which may block or may be async, and return or raise as it does."""
        result, error = await self.call(function)
        if error is not None:
            raise error
        return await result if inspect.isawaitable(result) else result

    def close(self) -> None:
        """Each thread ends as soon as it is idle."""
        for _ in self._threads:
            self._work.put(None)

    def any_alive(self) -> bool:
        return any(thread.is_alive() for thread in self._threads)

    def _serve(self) -> None:
        while call := self._work.get():
            self._run(*call)
            del call

    def _run(
        self, function: Callable[[], object], context: contextvars.Context, task: object, ended: asyncio.Future[_Ending]
    ) -> None:
        ending: _Ending
        try:
            ending = context.run(function), None
        except BaseException as error:
            ending = None, error
        self.undelivered[task] = ending
        self._ended.append((task, ended, ending))
        # Waking the loop costs more than a short call does, so once is enough for all that end before it looks.
        if not self._loop_woken:
            self._loop_woken = True
            with suppress(RuntimeError):  # The loop has closed.
                ended.get_loop().call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        self._loop_woken = False  # First, so that a call that ends from here on wakes the loop again.
        while self._ended:
            task, ended, ending = self._ended.popleft()
            self._idle += 1
            if ended.done():
                self.undelivered.pop(task, None)
            else:
                ended.set_result(ending)
