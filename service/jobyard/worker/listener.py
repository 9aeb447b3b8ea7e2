"""Passes on the database's hints. They only make things quicker: polling finds all that they announce."""

from collections.abc import Callable, Mapping

from jobyard.store.database import Connection, Driver, in_schema
from jobyard.worker.loop import Loop

_CHECK_EVERY = 5.0


class Listener(Loop):
    name = "listener"

    def __init__(
        self,
        connection: Connection,
        channels: Mapping[str, Callable[[str], None]],
        on_listening: Callable[[], None],
    ) -> None:
        super().__init__()
        self._connection = connection
        schema = connection.database.schema
        self._channels = {in_schema(channel, schema): act for channel, act in channels.items()}
        self._on_listening = on_listening
        self._listening_on: Driver | None = None

    @property
    def listening(self) -> bool:
        return self._listening_on is not None and not self._listening_on.is_closed()

    async def step(self) -> float:
        await self._connection.use(self._listen_or_check, _CHECK_EVERY)
        return _CHECK_EVERY

    async def _listen_or_check(self, driver: Driver) -> None:
        if driver is self._listening_on:
            await driver.execute("SELECT")  # A socket that has gone silent looks just like a quiet one.
            return
        for channel in self._channels:
            await driver.add_listener(channel, self._hear)
        driver.add_termination_listener(self._on_termination)
        self._listening_on = driver
        self._on_listening()  # for whatever was announced while nobody listened

    def _hear(self, _driver: object, _pid: int, channel: str, payload: object) -> None:
        self._channels[channel](str(payload))

    def _on_termination(self, _driver: object) -> None:
        self.wake()
