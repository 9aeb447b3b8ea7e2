"""NOTIFY channels, on which the SQL functions send hints to workers."""

from collections.abc import Callable, Mapping
from enum import Enum

from jobyard.store.connect.dialler import Driver
from jobyard.store.schema.function_set import in_schema


class Channel(Enum):
    WAKE = "jobyard.wake"
    """The payload is a queue that has work, and perhaps a ticket. An empty one means that the promoter has work."""
    CALL = "jobyard.call"
    """The payload is a queue, a worker that has no room for its jobs, and how many of its peers are to look."""
    PAUSE = "jobyard.pause"
    """The payload is a queue whose unstarted jobs are to be handed back."""
    WORKER = "jobyard.worker"
    """The payload is the id of a worker whose next heartbeat will bring an order."""


async def listen(driver: Driver, schema: str, callbacks: Mapping[Channel, Callable[[str], None]]) -> None:
    """Call each channel's function with the payload of each hint, for as long as the connection lasts."""
    by_name = {in_schema(channel.value, schema): callback for channel, callback in callbacks.items()}

    def hear(_driver: object, _pid: int, name: str, payload: object) -> None:
        by_name[name](str(payload))

    for name in by_name:
        await driver.add_listener(name, hear)


async def ping(driver: Driver) -> None:
    await driver.execute("SELECT")
