"""Blocking calls of checkpoints: a sync function, or a statement on a sync connection. None runs on the event loop."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from jobyard.concurrency.blocking import finish
from jobyard.errors import InvalidInput
from jobyard.store.connect import user_transaction
from jobyard.worker.checkpoints.caller import Ending, current_caller
from jobyard.worker.checkpoints.suspension import Suspension


class BlockingCalls:
    """They run in the thread of a sync handler if that is free, and otherwise through `elsewhere`."""

    def __init__(self, elsewhere: Callable[[Callable[[], object]], Awaitable[Ending]], suspension: Suspension) -> None:
        self._elsewhere = elsewhere
        self._suspension = suspension

    async def on(self, conn: object, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Do work on the user's connection, which may be sync or async."""
        await (self.in_thread(lambda: finish(work())) if user_transaction.blocks(conn) else work())

    async def in_thread(
        self, function: Callable[[], object], keep: Callable[[object], Awaitable[object]] | None = None
    ) -> object:
        """Nothing can stop a thread. So if this is cancelled, `keep` gets the result when there is one."""
        caller = current_caller.get()
        call = asyncio.ensure_future(caller.call(function) if caller and caller.free else self._elsewhere(function))
        try:
            result, error = await self._suspension.shielded(call)
        except asyncio.CancelledError:
            self._suspension.shielded(_keep_late(call, keep))
            raise
        if error is not None:
            raise error
        return await result if inspect.isawaitable(result) else result


async def _keep_late(call: "asyncio.Future[Ending]", keep: Callable[[object], Awaitable[object]] | None) -> None:
    result, error = await call
    if inspect.iscoroutine(result):
        result.close()
    elif keep and error is None and not inspect.isawaitable(result):
        await keep(result)


async def require_transaction(conn: object) -> None:
    if not await user_transaction.in_transaction(conn):
        raise InvalidInput(
            "run_in needs a transaction that is open before its function is called, and still open afterwards. "
            "A sync connection must be that of a sync handler's own thread."
        )
