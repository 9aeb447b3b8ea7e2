"""Batcher: callers that arrive together share one statement and one commit."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from jobyard.errors import DatabaseUnavailable

T = TypeVar("T")
R = TypeVar("R")
LARGEST_ITEM = 64 * 1024
"""In bytes. Send a larger one by itself, so that it holds nobody up."""
_MOST = 200


class Batcher(Generic[T, R]):
    """An item never waits for others to arrive: a batch takes those that came while the one before it ran.

    `send` does all of a batch or nothing, and returns an answer for each item.
    """

    def __init__(self, send: Callable[[list[T]], Awaitable[Sequence[R]]]) -> None:
        self._send_items = send
        self._lines: dict[str, list[tuple[T, asyncio.Future[R]]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def add(self, item: T, line: str = "") -> asyncio.Future[R]:
        """Items of different lines never share a batch, nor wait for one another."""
        loop = asyncio.get_running_loop()
        if line not in self._lines:
            self._lines[line] = []
            task = loop.create_task(self._serve(line), context=contextvars.Context())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        answer = loop.create_future()
        self._lines[line].append((item, answer))
        return answer

    async def _serve(self, line: str) -> None:
        waiting = self._lines[line]
        try:
            while batch := waiting[:_MOST]:
                await self._send(batch)
                del waiting[: len(batch)]
        finally:
            for _, answer in self._lines.pop(line):
                answer.cancel()

    async def _send(self, batch: list[tuple[T, asyncio.Future[R]]]) -> None:
        try:
            results = await self._send_items([item for item, _ in batch])
        except Exception as error:
            # A refusal changed nothing, and may be about one item only. After an outage nobody knows what changed.
            if len(batch) > 1 and not isinstance(error, DatabaseUnavailable):
                await self._send(batch[: len(batch) // 2])
                await self._send(batch[len(batch) // 2 :])
                return
            for _, answer in batch:
                if not answer.done():
                    answer.set_exception(error)
        else:
            for (_, answer), result in zip(batch, results, strict=True):
                if not answer.done():
                    answer.set_result(result)
