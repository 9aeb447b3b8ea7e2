"""Exchange between a child process and its worker: the requests that it forwards, and how its handler ended."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import msgspec

from jobyard.steering import Snooze
from jobyard.telemetry.labels import ByKind
from jobyard.telemetry.process import Enqueues, process_metrics
from jobyard.values import storable
from jobyard.values.checkpoints import NO_WAITS, Kept, Waits
from jobyard.values.enqueueable import Enqueueable
from jobyard.worker import exceptions, pickling
from jobyard.worker.attempt import Attempt


@dataclass
class Ending:
    """How a handler ended, with none of the user's classes in it."""

    result: str | None = None
    note: str | None = None
    error: exceptions.RaisedInChild | Snooze | None = None
    stop_noticed: bool = False
    done_items: tuple[bytes, ...] = ()
    enqueues: ByKind[Enqueues] | None = None
    waits: Waits = NO_WAITS

    def apply_to(self, attempt: Attempt) -> object:
        """In the worker: return or raise as the handler did."""
        attempt.stop_noticed, attempt.note = self.stop_noticed, self.note
        attempt.waits_in_child = self.waits
        attempt.unusual |= self.waits.awaited is not None
        attempt.mark_done(list(self.done_items))
        if self.enqueues:
            process_metrics.add_enqueues(self.enqueues)
        if self.error:
            raise self.error
        return self.result if type(self.result) is storable.SecretResult else msgspec.json.decode(self.result or "null")


class ForwardedRequests:
    """Every method of `Requests`: it sends the name and the arguments to the worker, and awaits the answer."""

    def __init__(self, send: Callable[[str, tuple[object, ...]], Future[Any]]) -> None:
        self._send = send

    async def start_join(self, name: str, item: Enqueueable) -> Kept:
        packed = pickling.pack(item, "A joined job type")
        kept: Kept = await asyncio.wrap_future(self._send("start_join", (name, packed)))
        return kept

    def __getattr__(self, name: str) -> Callable[..., Coroutine[Any, Any, Any]]:
        async def forward(*arguments: object) -> Any:
            return await asyncio.wrap_future(self._send(name, arguments))

        return forward
