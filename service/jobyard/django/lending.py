"""Loan of a test's connections to a real worker, so that it runs inside the transaction of a `TestCase`."""

import asyncio
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from django.db import connections

from jobyard import settings
from jobyard.django import conf
from jobyard.django.connections import lent
from jobyard.django.pool import fetch_on, opened
from jobyard.store.connect.database import Database, Row
from jobyard.store.connect.url import Address
from jobyard.worker.checkpoints.caller import Suspended

_FAILED = 3  # libpq's transaction status INERROR
_TO_FINISH = 10.0


class Loan:
    """The worker's statements wait while an attempt runs. Otherwise the handler's rollback would undo them too."""

    def __init__(self) -> None:
        self._connection = conf.connection()
        self._driver = opened(self._connection)
        self._depth = len(self._connection.savepoint_ids)
        self._block: list[str | None] = []
        """The savepoint of the handler's outermost `atomic`, if the attempt's last statement was in one."""
        self._in_block: list[tuple[str, Sequence[object]]] = []
        self._shared = [each for each in connections.all(initialized_only=True) if each.in_atomic_block]
        self._turn = threading.Lock()
        self._ended = False
        self.database = Database(Address.parse(conf.url()), settings.SCHEMA.get(), self._fetch)

    @contextmanager
    def to_handlers(self) -> Iterator[None]:
        """Attempts that start in this context use the test's connections, from their own threads."""
        with ExitStack() as stack:
            for connection in self._shared:
                connection.inc_thread_sharing()
                stack.callback(connection.dec_thread_sharing)
                # `close_old_connections` would take the test's transaction for one that was left open by mistake.
                connection.close_if_unusable_or_obsolete = lambda: None
                stack.callback(delattr, connection, "close_if_unusable_or_obsolete")
            stack.callback(self._end)
            stack.callback(lent.reset, lent.set(self._shared))
            yield

    @contextmanager
    def around_attempt(self, _ctx: object) -> Iterator[None]:
        """A handler's writes stay even if it fails, as in autocommit, unless a failed query has spoilt them."""
        with self._turn, ExitStack() as stack:
            for connection in self._shared:
                if connection.vendor == "postgresql" and connection.connection:
                    stack.enter_context(_savepoint(connection))
            self._block, self._in_block = [], []
            try:
                yield
            except Suspended:
                # The wait has rolled back the handler's `atomic`, and with it checkpoints that a worker keeps on a
                # connection of its own. Without them the job would wake at once, for ever.
                for sql, args in self._in_block:
                    fetch_on(self._driver, self.database, sql, args, guarded=False)
                raise

    def _end(self) -> None:
        self._ended = True
        if self._turn.acquire(timeout=_TO_FINISH):  # A hung handler would hold it for ever.
            self._turn.release()

    async def _fetch(self, role: str, sql: str, args: Sequence[object]) -> list[Row]:
        if role == "handlers":  # The attempt itself is asking.
            block = self._connection.savepoint_ids[self._depth : self._depth + 1]
            if block != self._block:
                self._block, self._in_block = block, []
            if block:
                self._in_block.append((sql, args))
            return fetch_on(self._driver, self.database, sql, args, guarded=False)
        while not self._turn.acquire(blocking=False):
            await asyncio.sleep(0.002)
        try:
            if self._ended:  # The heartbeat's thread outlives the run by a moment.
                raise asyncio.CancelledError
            rows = fetch_on(self._driver, self.database, sql, args)
        finally:
            self._turn.release()
        await asyncio.sleep(0)  # A loop that always has more to do counts on each statement to let others run.
        return rows


@contextmanager
def _savepoint(connection: Any) -> Iterator[None]:
    # Through the driver, because this may be the event loop's thread, and inside `atomic` nothing can be `durable`.
    driver = connection.connection
    driver.execute("SAVEPOINT jobyard_attempt")
    try:
        yield
    finally:
        if connection.needs_rollback or driver.info.transaction_status == _FAILED:
            driver.execute("ROLLBACK TO jobyard_attempt")
            connection.needs_rollback = False
        driver.execute("RELEASE jobyard_attempt")
