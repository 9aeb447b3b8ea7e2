"""Watch: the loop, in every worker and web server, that takes duties and carries them out.

A duty lapses unless its holder keeps coming round, so a process that dies, freezes or fails holds nothing up for long.
"""

import asyncio
import logging
import random
import threading
from collections.abc import Sequence
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING

from jobyard.concurrency.loop import Loop
from jobyard.errors import DatabaseError
from jobyard.incidents.destination import Destination
from jobyard.incidents.sender import Sender
from jobyard.store import incidents
from jobyard.store.connect.database import AsyncPool, Database
from jobyard.store.connect.url import Address
from jobyard.store.incidents import DUTY_LASTS, Process
from jobyard.values.notify_urls import NotifyUrl

if TYPE_CHECKING:
    from jobyard.incidents.judge import Judge
    from jobyard.operations.snapshot import Snapshots

log = logging.getLogger("jobyard")

_ON_DUTY = 10.0
_OFF_DUTY = 20.0
_FIRST_REST = 15.0
_FIRST_REST_TO_NOTIFY = 2.0
_DEADLINE = 8.0
_LINGER = 0.5
TO_LEAVE = 1.0


class Watch(Loop):
    """With no duty it sends one statement in 20 seconds, and keeps no connection."""

    name = "watch for incidents"

    def __init__(
        self,
        database: Database,
        notify: Sequence[NotifyUrl],
        console_url: str | None,
        snapshots: "Snapshots | None" = None,
    ) -> None:
        super().__init__()
        self._pool = AsyncPool(database, "incidents", 2, linger=_LINGER)
        self._me = Process(snapshots is not None, console_url)
        self._snapshots = snapshots
        # `jobyard dev` and `demo` may well read production's settings, and must wake nobody.
        self._senders = [Sender(self._pool, self._me, Destination(url)) for url in notify if not Address.only]
        self._judge: Judge | None = None
        self.held: list[str] = []
        """Its duties, as of when it last reached the database."""
        self.failing_destinations = 0
        """How many in the whole fleet, as of then, for pages to mention without a query of their own."""
        self.sending: dict[Sender, asyncio.Task[None]] = {}
        self._failed_to_judge = self._silenced_until = -float("inf")
        self._down_since: float | None = None

    async def run(self) -> None:
        if self._pool.database.lent:
            return await asyncio.Future()  # A test's transaction has no incidents.
        try:
            await self._rest(_FIRST_REST_TO_NOTIFY if self._senders else _FIRST_REST)  # Starting comes first.
            await super().run()
        finally:
            await self.leave()

    async def step(self) -> float:
        in_touch = await self._take_duties()
        if in_touch and "judge" in self.held:
            await self._judge_once()
        elif in_touch:
            self._stop_judging()
        for sender in self._senders:
            if sender not in self.sending or self.sending[sender].done():
                # Each in a task of its own, so that a slow destination holds up nothing else.
                self.sending[sender] = asyncio.create_task(self._send(sender, in_touch and sender.duty in self.held))
        if not in_touch or any(not duty.startswith("deputy:") for duty in self.held):
            return _ON_DUTY
        self._pool.close()
        return _OFF_DUTY * random.uniform(0.8, 1)  # A fleet that started together does not look together.

    async def leave(self) -> None:
        """Give its duties up, so that another process need not wait for them to lapse."""
        self._stop_judging()
        try:
            if self.sending:
                await asyncio.wait(self.sending.values(), timeout=TO_LEAVE / 2)
            if self.held:
                with suppress(DatabaseError, TimeoutError):
                    async with asyncio.timeout(TO_LEAVE / 2):
                        await incidents.take_duties(self._pool, self._me, [], _DEADLINE)
        finally:
            for task in self.sending.values():
                task.cancel()
            self.held, self.sending = [], {}
            self._pool.close()

    async def _take_duties(self) -> bool:
        """Returns False during an outage."""
        asked = monotonic()
        wanted = ["judge"] if asked > self._failed_to_judge + DUTY_LASTS else []
        wanted += [duty for sender in sorted(self._senders, key=lambda each: each.duty) for duty in sender.wanted]
        try:
            taken = await incidents.take_duties(self._pool, self._me, wanted, _DEADLINE)
        except DatabaseError as error:  # Any refusal that lasts leaves it as blind as an outage does.
            if self._down_since is None:
                log.warning("The %s failed, and will keep trying. %s", self.name, error)
            self._down_since = self._down_since or asked
            if asked > self._silenced_until:
                for sender in self._senders:
                    sender.on_outage(self.held, monotonic() - self._down_since, error)
            return False
        self.held, silenced_for, self.failing_destinations = taken
        self._down_since, self._silenced_until = None, asked + silenced_for
        for sender in self._senders:
            sender.on_contact()
        return True

    async def _judge_once(self) -> None:
        try:
            if self._judge is None:
                from jobyard.incidents.judge import Judge

                self._judge = Judge(self._pool, self._me, self._snapshots)
            await self._judge.judge()
        except Exception as error:
            self._failed_to_judge = monotonic()
            ours = not isinstance(error, DatabaseError)
            log.warning("Failed to judge verdicts, so another process gets a try. %s", error, exc_info=ours)

    def _stop_judging(self) -> None:
        if self._judge:
            self._judge.close()
            self._judge = None

    async def _send(self, sender: Sender, has_duty: bool) -> None:
        try:
            await sender.send_outage_news()
            if has_duty:
                await sender.send_what_is_due()
        except Exception as error:
            ours = not isinstance(error, DatabaseError)
            log.warning("Failed to send notifications, and will keep trying. %s", error, exc_info=ours)


class WatchThread:
    """A worker's watch has a thread and an event loop of its own. So it goes on while a handler blocks the worker's."""

    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._stopped = False
        self._running: tuple[asyncio.AbstractEventLoop, asyncio.Task[None]] | None = None

    def start(self) -> None:
        threading.Thread(target=lambda: asyncio.run(self._serve()), name="jobyard-incidents", daemon=True).start()

    def stop(self) -> None:
        was_stopped, self._stopped = self._stopped, True
        if self._running and not was_stopped:
            with suppress(RuntimeError):  # It has ended.
                self._running[0].call_soon_threadsafe(self._running[1].cancel)

    @property
    def on_duty(self) -> bool:
        return bool(self._watch.held)

    async def _serve(self) -> None:
        task = asyncio.create_task(self._watch.run())
        self._running = asyncio.get_running_loop(), task
        if not self._stopped:
            await asyncio.wait([task])
