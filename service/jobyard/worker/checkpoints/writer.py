"""Checkpoint writer: it sends whatever the worker's handlers have reached since its last statement, in one more."""

import asyncio
import contextvars
from collections import deque
from dataclasses import dataclass

from jobyard.errors import DatabaseUnavailable
from jobyard.store import checkpoints
from jobyard.values.checkpoints import Entry, Kept
from jobyard.worker.handler_pool import RETRY_AFTER, HandlerPool

_MOST_ENTRIES = 1000
_MOST_BYTES = 8 * 1024 * 1024
_MOST_REFUSALS = 3
_BUSY_FOR = 0.01


@dataclass(slots=True)
class _Write:
    worker_id: int
    claim: int
    entry: Entry
    answer: "asyncio.Future[Kept | None]"
    refusals: int = 0


class CheckpointWriter:
    """It sends one statement at a time, which is what keeps a job's checkpoints numbered in order."""

    def __init__(self, pool: HandlerPool) -> None:
        self._pool = pool
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()  # so that its statements belong to no job
        self._waiting: deque[_Write] = deque()
        self._task: asyncio.Task[None] | None = None

    def write(self, worker_id: int, claim: int, entry: Entry) -> "asyncio.Future[Kept | None]":
        """The answer is None if the worker no longer holds the job. An outage is waited out."""
        write = _Write(worker_id, claim, entry, self._loop.create_future())
        self._add(write)
        return write.answer

    def _add(self, write: _Write) -> None:
        self._waiting.append(write)
        if self._task is None or self._task.done():
            self._task = self._loop.create_task(self._drain(), name="jobyard checkpoints", context=self._context.copy())

    async def _drain(self) -> None:
        while self._waiting:
            batch, size = [self._waiting.popleft()], 0
            while self._waiting and self._waiting[0].worker_id == batch[0].worker_id:
                size += len(batch[-1].entry.value or "")
                if size > _MOST_BYTES or len(batch) == _MOST_ENTRIES:
                    break
                batch.append(self._waiting.popleft())
            await self._send(batch)

    async def _send(self, batch: list[_Write]) -> None:
        """A refused batch is halved, so that only the entry at fault fails."""
        if not (batch := [write for write in batch if not write.answer.done()]):
            return
        claims, entries = [write.claim for write in batch], [write.entry for write in batch]
        try:
            kept, busy = await self._pool.run(checkpoints.write, batch[0].worker_id, claims, entries)
        except Exception as error:
            if len(batch) == 1:
                self._refuse(batch[0], error)
            else:
                await self._send(batch[: len(batch) // 2])
                await self._send(batch[len(batch) // 2 :])
            return
        for place, write in enumerate(batch):
            if place in busy:
                self._loop.call_later(_BUSY_FOR, self._add, write, context=self._context)
            elif not write.answer.done():
                write.answer.set_result(kept.get(place))

    def _refuse(self, write: _Write, error: Exception) -> None:
        write.refusals += 1
        if write.refusals < _MOST_REFUSALS and not isinstance(error, DatabaseUnavailable):
            self._loop.call_later(RETRY_AFTER, self._add, write, context=self._context)
        elif not write.answer.done():
            write.answer.set_exception(error)
