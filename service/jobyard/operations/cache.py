"""Cache that shares one costly read between all readers."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Generic, TypeVar

from jobyard.errors import DatabaseError

T = TypeVar("T")

_LONGEST_LIFE = 30.0
_TOO_OLD = 45.0
_CHEAP = 0.25


class Cached(Generic[T]):
    """Keeps a value for `rest` times as long as it took to read, from `at_least` seconds to 30.

    So however many pages are open, the read takes the same small share of the database's time.
    """

    def __init__(self, read: Callable[[], Awaitable[T]], *, at_least: float = 1, rest: float = 20) -> None:
        self._read = read
        self._rest = rest
        self._shortest_life = at_least
        self._turn = asyncio.Lock()
        self._value: T | None = None
        self._cost = self._expires = self._changed = self._began = 0.0
        self._changes = 0
        self._renewal: asyncio.Task[None] | None = None

    async def get(self) -> T:
        async with self._turn:
            outdated = self._changed >= self._began and self._cost < _CHEAP
            if self._value is None or outdated or time.monotonic() >= self._expires:
                return await self._read_again()
            return self._value

    async def fresh(self) -> T:
        """A value that was read after this call. Those who wait together share one read."""
        asked = time.monotonic()
        async with self._turn:
            return await self._read_again() if self._value is None or self._began <= asked else self._value

    async def _read_again(self) -> T:
        began = time.monotonic()
        self._value = await self._read()
        self._began, self._cost = began, time.monotonic() - began
        self._expires = time.monotonic() + min(max(self._cost * self._rest, self._shortest_life), _LONGEST_LIFE)
        return self._value

    async def recent(self) -> T:
        """Like `get`, but with a value under 45 s old it does not wait. The next is read in the background."""
        if self._value is None or time.monotonic() >= self._began + _TOO_OLD:
            return await self.get()
        if self._renewal is None or self._renewal.done():
            self._renewal = asyncio.create_task(self._renew())
        return self._value

    async def _renew(self) -> None:
        with suppress(DatabaseError):  # Whoever asks once the value is too old gets the error.
            await self.get()

    def follow(self, changes: int) -> None:
        """Outdate it if this count of changes has moved since the last call."""
        if changes != self._changes:
            self._changes = changes
            self.outdate()

    def outdate(self) -> None:
        """Something has changed. The next `get` reads again, if that is cheap."""
        self._changed = time.monotonic()
