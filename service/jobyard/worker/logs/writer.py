"""Log writer: the loop that stores attempts' lines, in batches.

It has a thread, an event loop and a connection of its own, so it goes on while a handler blocks the worker's loop, and
no job ever waits for it. Until a job logs, it has none of the three, and it closes the connection when none does.
"""

import asyncio
import contextvars
import logging
import threading
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from time import monotonic
from typing import Any, TypeAlias

from jobyard.concurrency.chore import BatchSize
from jobyard.concurrency.loop import Loop, until
from jobyard.errors import DatabaseUnavailable
from jobyard.store import job_logs
from jobyard.store.connect.database import Connection, Database
from jobyard.worker.base_attempt import BaseAttempt
from jobyard.worker.logs.buffer import LogBuffer
from jobyard.worker.logs.capture import capture_logging

log = logging.getLogger("jobyard")

_Statement: TypeAlias = Callable[[Connection, list[bytes]], Awaitable[None]]

MOST_WAITING = 32_000_000
"""Bytes that may wait for the database. Past that, new lines are dropped."""
_GAP = 0.06
_RUNNING_GAP = 0.4
_MOST_ROWS = 4000
_MOST_IN_BATCH = 2_000_000
_COMPLAIN_EVERY = 60.0
_LINGER = 10.0


class LogWriter(Loop):
    name = "log writer"

    def __init__(self, database: Database, *, failed_only: bool) -> None:
        super().__init__()
        self.lock = threading.RLock()
        self.address = database.address
        self.failed_only = failed_only
        self.running: set[LogBuffer] = set()
        self._connection = Connection(database, "logs")
        self._pieces: list[bytes] = []
        self._cuts: list[bytes] = []
        self._waiting = 0
        self._size = BatchSize(_MOST_ROWS)
        self._asleep = True
        self._started = self._finishing = self._closed = False
        self._task: asyncio.Task[Any] | None = None
        self.trouble: str | None = None
        self._complain_at = self._sent_at = 0.0
        capture_logging()

    def open(self, attempt: BaseAttempt) -> LogBuffer | None:
        """It is safe from any thread."""
        with self.lock:
            if attempt.log or attempt.duration or self._closed:
                return attempt.log  # type: ignore[return-value]
            opened = attempt.log = LogBuffer(attempt, self)
            self.running.add(opened)
            if self._asleep:
                self._asleep = False
                contextvars.Context().run(self._rouse)  # The writer is no part of this job.
            return opened

    def put(self, piece: bytes) -> None:
        if self._waiting < MOST_WAITING:
            self._waiting += len(piece)
            self._pieces.append(piece)
        else:
            self.trouble = "The database does not take them as fast as they come."

    def put_cut(self, cut: bytes) -> None:
        self._waiting += len(cut)
        self._cuts.append(cut)  # Only a log that was handed on while it ran has any, so an outage adds few.

    async def finish(self, patience: float) -> None:
        """Wait for what ended attempts have logged to be written, unless the database is down."""
        self._finishing = True
        await until(lambda: not (self._pieces or self._cuts) or self.error is not None, patience, gap=0.002)
        if self._pieces:
            log.warning("The last lines of some jobs' logs were not stored.")

    def close(self) -> None:
        self._closed = True
        if task := self._task:
            with suppress(RuntimeError):  # It has ended.
                task.get_loop().call_soon_threadsafe(task.cancel)

    async def step(self) -> float:
        with self.lock:
            if not (self.running or self._pieces or self._cuts):
                self._asleep = True
                if (rest := self._sent_at + _LINGER - monotonic()) > 0:
                    return rest
                self._connection.close()
                return 3600
            ended = len(self._pieces)
        # In this time the outcomes of those are written, so the logs of completed jobs can go straight into history.
        if not self.error:
            await until(lambda: self._finishing, _GAP, gap=_GAP / 2)
        await self._send(job_logs.write, self._pieces, ended)
        if self._take_from_running() or self._cuts:
            with self.lock:
                pieces, cuts = len(self._pieces), len(self._cuts)
            await self._send(job_logs.write, self._pieces, pieces)  # First: a cut is for rows that came before it.
            await self._send(job_logs.cut, self._cuts, cuts)
        if self.trouble and monotonic() >= self._complain_at:
            log.warning("Some lines of jobs' logs were not stored. The jobs are not affected. %s", self.trouble)
            self.trouble, self._complain_at = None, monotonic() + _COMPLAIN_EVERY
        return 0.01 if self._finishing else 0

    def _take_from_running(self) -> bool:
        """Of those that have been open since an earlier step. Most attempts end before that, and make one row."""
        now, took = monotonic(), False
        for each in self.running.copy():
            if not each.due_at:
                each.due_at = now
            elif each.due_at <= now and self._waiting < MOST_WAITING / 2:
                with self.lock:
                    if each.hand_on():
                        each.due_at, took = now + _RUNNING_GAP, True
        return took

    async def _send(self, statement: _Statement, rows: list[bytes], count: int) -> None:
        """The first `count` rows. A refused batch is halved, and a row that is refused alone is dropped."""
        while count:
            batch = rows[: min(count, self._size.most)]
            while (weight := sum(map(len, batch))) > _MOST_IN_BATCH:
                batch = batch[: len(batch) // 2]
            self._sent_at = monotonic()
            try:
                await statement(self._connection, batch)
                self._size.grow()
            except Exception as error:
                self._size.shrink(len(batch))
                if isinstance(error, DatabaseUnavailable):
                    raise
                if len(batch) > 1:
                    continue
                self.trouble, count = str(error), 1  # It rests, so as not to send a statement for each job.
            with self.lock:
                del rows[: len(batch)]
                self._waiting -= weight
            count -= len(batch)

    def _rouse(self) -> None:
        with suppress(RuntimeError):  # Its loop has closed, or the system has no room for a thread.
            if self._task:
                self._task.get_loop().call_soon_threadsafe(self.wake)
            elif not self._started:
                threading.Thread(target=lambda: asyncio.run(self._live()), name="jobyard-logs", daemon=True).start()
                self._started = True
        self._asleep = not self._started

    async def _live(self) -> None:
        self._task = asyncio.current_task()
        with closing(self._connection), suppress(asyncio.CancelledError):
            if not self._closed:
                await self.run()
