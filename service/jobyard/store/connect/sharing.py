"""Shared connections: several of a worker's loops take turns on one, because a database allows only so many."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import TypeVar

from jobyard.store.connect.database import DEADLINE, AsyncPool, Connection, Database, Pool, Row
from jobyard.store.connect.dialler import Driver

T = TypeVar("T")

_HELD_UP_AFTER = 0.25
_SPARES_LINGER = 1.0


class SharedConnection(Connection):
    """For any number of tasks on one event loop. A call's deadline counts from its turn."""

    def __init__(self, database: Database, role: str) -> None:
        super().__init__(database, role)
        self._turn = asyncio.Lock()

    async def use(self, work: Callable[[Driver], Awaitable[T]], deadline: float = DEADLINE, tries: int = 1) -> T:
        async with self._turn:
            return await super().use(work, deadline, tries)


class SparingPool(Pool):
    """One connection. Only while a slow statement holds that up does it open others, up to `size` in all."""

    def __init__(self, database: Database, role: str, size: int) -> None:
        super().__init__(database)
        self._main = Connection(database, role)
        self._spares = AsyncPool(database, role, size - 1, linger=_SPARES_LINGER)
        self._turn = asyncio.Lock()
        self._taken_at: float | None = None

    async def fetch(self, sql: str, *args: object, deadline: float = DEADLINE, patient: bool = True) -> list[Row]:
        if not await self._take_turn():
            return await self._spares.fetch(sql, *args, deadline=deadline, patient=patient)
        self._taken_at = monotonic()
        try:
            return await self._main.fetch(sql, *args, deadline=deadline, patient=patient)
        finally:
            self._taken_at = None
            self._turn.release()

    def close(self) -> None:
        self._main.close()
        self._spares.close()

    async def _take_turn(self) -> bool:
        while (patience := _HELD_UP_AFTER - (monotonic() - self._taken_at if self._taken_at else 0)) > 0:
            try:
                async with asyncio.timeout(patience):
                    return await self._turn.acquire()
            except TimeoutError:
                continue  # Another statement may have the connection by now.
        return False
