"""Listener: the loop that receives NOTIFY hints. They only make things quicker: polling finds the same work.

It uses the claimer's connection. PostgreSQL sends hints between statements, and the claimer's are short.
"""

import logging
from collections.abc import Callable, Mapping

from jobyard.concurrency.loop import Loop
from jobyard.store.channels import Channel, listen, ping
from jobyard.store.connect.dialler import Driver
from jobyard.store.connect.sharing import SharedConnection

log = logging.getLogger("jobyard")

_CHECK_EVERY = 5.0


class Listener(Loop):
    name = "listener"

    def __init__(
        self,
        connection: SharedConnection,
        when: str,
        callbacks: Mapping[Channel, Callable[[str], None]],
        on_listening: Callable[[], None],
    ) -> None:
        super().__init__()
        self._when = when
        self._connection = connection
        self._callbacks = callbacks
        self._on_listening = on_listening
        self._listening_on: Driver | None = None
        self._told_of_pooler = False

    @property
    def listening(self) -> bool:
        return self._listening_on is not None and not self._listening_on.is_closed()

    @property
    def wanted(self) -> bool:
        """In a transaction pooler LISTEN stays with the session, whose next client would get the hints."""
        return self._when == "always" or (self._when == "auto" and not self._connection.dialler.pooled)

    async def step(self) -> float:
        if self.wanted:
            await self._connection.use(self._listen_or_check, _CHECK_EVERY)
        if not self.wanted and self._when == "auto" and not self._told_of_pooler:
            self._told_of_pooler = True
            log.info("Connected through a pooler, so jobs are found by polling. In session mode, use --listen always.")
        return _CHECK_EVERY

    async def _listen_or_check(self, driver: Driver) -> None:
        if not self.wanted:  # This connection has just found a pooler.
            return
        if driver is self._listening_on:
            await ping(driver)  # A socket that has gone silent looks just like a quiet one.
            return
        await listen(driver, self._connection.database.schema, self._callbacks)
        driver.add_termination_listener(self._on_termination)
        self._listening_on = driver
        self._on_listening()  # for whatever was announced while nobody listened

    def _on_termination(self, _driver: object) -> None:
        self.wake()
