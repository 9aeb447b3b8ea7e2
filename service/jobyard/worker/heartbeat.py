"""Heartbeat: the loop that renews the worker's lease.

It runs in a thread, with an event loop and a connection of its own, so that a handler which blocks the
worker's loop or uses up its connections does not cost it the lease.
"""

import asyncio
import logging
import os
import socket
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from time import monotonic
from typing import Literal, Protocol

from jobyard.concurrency.loop import Loop
from jobyard.errors import DatabaseError, DatabaseUnavailable, JobyardError
from jobyard.store import workers
from jobyard.store.connect.database import DEADLINE, Connection, Database
from jobyard.values.durations import format_duration
from jobyard.version import VERSION
from jobyard.worker.completer import settle
from jobyard.worker.flags import FlagWatcher
from jobyard.worker.inspector import Inspector
from jobyard.worker.lease import Lease
from jobyard.worker.peers import Peers
from jobyard.worker.slots import Slots
from jobyard.worker.watchdog import overdue

log = logging.getLogger("jobyard")

_LONGEST_INTERVAL = 2.0
_LONGEST_WAIT = 2.5
_STALL_AFTER = 1.0
_STOPPING_LEASE = 3.0
_HAND_BACK_BATCH = 200
_START_CHECK = 0.005


class Watcher(Protocol):
    """What the heartbeat tells the rest of the worker, on the worker's loop."""

    def on_lease(self) -> None: ...
    def on_reconnected(self) -> None: ...
    def on_lease_lost(self, lease: Lease) -> None: ...
    def on_quiet(self, quiet: bool) -> None: ...


class Heartbeat(Loop):
    name = "heartbeat"

    def __init__(
        self,
        database: Database,
        slots: Slots,
        lost_after: float,
        about: Mapping[str, object],
        flags: FlagWatcher,
        watcher: Watcher,
        inspector: Inspector,
    ) -> None:
        super().__init__()
        self.lease = Lease()
        self.state: Literal["running", "draining", "stopping"] = "running"
        self.needed: Callable[[], bool] = lambda: True
        """The thread ends once this is false."""
        self.told_flags: Sequence[str] | None = None
        """The forbidden flags as the database has them."""
        self.listening: Callable[[], bool] = lambda: False
        self.first_claim = 0
        """The worker holds no claim with a lower number."""
        self.peers = Peers()
        self._connection = Connection(database, "heartbeat")
        self._slots = slots
        self._lost_after = lost_after
        self._about = about
        self._flags = flags
        self._watcher = watcher
        self._inspector = inspector
        self._quiet = False
        self._quiet_requests: deque[bool] = deque()
        self._registered = False
        self._in_touch_from = 0.0
        self._worker_loop = asyncio.get_running_loop()
        self._own_loop: asyncio.AbstractEventLoop | None = None
        self._death: BaseException | None = None
        self._pinged_at: float | None = None
        self._stall_reported = False

    async def start(self) -> None:
        """Return once the worker has a lease. Raises if it cannot get one, because it would then claim nothing."""
        try:
            threading.Thread(target=self._live, name="jobyard-heartbeat", daemon=True).start()
        except RuntimeError as why:
            self._death = why
        # Counted in turns of the event loop, so that an app which blocks it while starting uses up no patience.
        for _ in range(int(DEADLINE / _START_CHECK)):
            if self.lease.good_until:
                return
            if self._death or (self.error and not isinstance(self.error, DatabaseUnavailable)):
                break
            await asyncio.sleep(_START_CHECK)
        error = self._death or self.error
        if isinstance(error, DatabaseError):
            raise type(error)(f"The worker's heartbeat cannot start. {error}")
        cause = f"{type(error).__name__}: {error}" if error else "its thread does not run"
        raise JobyardError(f"The worker's heartbeat cannot start: {cause}.")

    def beat_now(self) -> None:
        with suppress(RuntimeError):  # It has ended.
            if self._own_loop:
                self._own_loop.call_soon_threadsafe(self.wake)

    def ask_quiet(self, quiet: bool) -> None:
        self._quiet_requests.append(quiet)
        self.beat_now()

    @property
    def quiet(self) -> bool:
        """What the worker or an operator last asked for."""
        return [self._quiet, *self._quiet_requests.copy()][-1]

    @property
    def stalled_for(self) -> float:
        """For how many seconds, at least, the worker's event loop has been blocked."""
        since = self._pinged_at
        return 0.0 if since is None else monotonic() - since

    async def step(self) -> float:
        if not self.needed():
            raise asyncio.CancelledError
        sent = monotonic()
        length = self._lost_after
        # After a timeout it keeps its time: whoever ends the handler records that, and a rescuer would not.
        if self.state == "stopping" and not any(overdue(attempt, sent) for attempt in list(self._slots.running)):
            length = min(length, _STOPPING_LEASE)
        deadline = min(max(length / 4, 1.0), _LONGEST_WAIT)
        stalled = self.stalled_for
        self._ping_the_loop()

        if not self._registered:
            await self._register(deadline)
        requests, forbidden, listening = list(self._quiet_requests), self._flags.forbidden, self.listening()
        # What was refused before a renewal failed may be mended by now. It is told of once it is refused again.
        in_touch_from, self._in_touch_from = self._in_touch_from, float("inf")
        renewal = await workers.renew_lease(
            self._connection,
            self.lease.worker_id,
            state=self.state,
            seconds=length,
            busy=len(self._slots.running),
            stalled_for=stalled,
            troubles=self._inspector.troubles(stalled=stalled >= _STALL_AFTER, refused_after=in_touch_from),
            forbidden_flags=forbidden,
            quiet=requests[-1] if requests else None,
            listening=listening,
            first_claim=self.first_claim,
            deadline=deadline,
        )
        self._in_touch_from = min(in_touch_from, monotonic())
        to_cancel, quiet = renewal.to_cancel, renewal.quiet
        if self.problem:
            self._in_worker_loop(self._watcher.on_reconnected)
        if to_cancel is None:
            return self._start_afresh()

        self.told_flags = forbidden
        former, self.peers = self.peers, Peers(renewal.peers or (), self.lease.worker_id, listening=listening)
        for _ in requests:
            self._quiet_requests.popleft()
        if (requests or quiet != self._quiet) and not self._quiet_requests:
            self._quiet = quiet
            self._in_worker_loop(lambda: self._watcher.on_quiet(quiet))
        lease, had_lapsed = self.lease, self.lease.good_until < monotonic()
        lease.good_until = sent + length
        if had_lapsed or (former.stands_by and not self.peers.stands_by):
            self._in_worker_loop(self._watcher.on_lease)
        if claims := set(to_cancel):
            self._in_worker_loop(lambda: self._slots.interrupt("cancelled", lambda a: a.claim in claims))
        if stalled > _STALL_AFTER and self.state != "stopping":
            await self._cope_with_stall(stalled, deadline)
        has_news = await self._inspector.look(self._connection, lease.worker_id, renewal, deadline)
        return 0 if has_news else min(length / 6, _LONGEST_INTERVAL)

    def _live(self) -> None:
        beating = self._run_then_close()
        try:
            asyncio.run(beating)
        except BaseException as error:
            beating.close()
            self._death = error
            if self.lease.good_until:
                raise

    async def _run_then_close(self) -> None:
        self._own_loop = asyncio.get_running_loop()
        try:
            with suppress(asyncio.CancelledError):
                await self.run()
        finally:
            self._connection.close()

    async def _register(self, deadline: float) -> None:
        host, pid = socket.gethostname(), os.getpid()
        row = {
            **self._about,
            "id": self.lease.worker_id,
            "name": f"{host}:{pid}:{self.lease.worker_id & 0xFFFF:04x}",
            "host": host,
            "pid": pid,
            "version": VERSION,
            "state": self.state,
            "lost_after": f"{self._lost_after} seconds",
        }
        await workers.register(self._connection, row, deadline)
        self._registered = True

    def _start_afresh(self) -> float:
        lost = self.lease
        lost.good_until = 0.0
        if not self.needed():
            return 0
        log.error(
            "This worker lost its lease: it was silent for over %s. Its jobs have gone to others, "
            "so it is stopping their handlers and starting afresh.",
            format_duration(self._lost_after),
        )
        self.lease, self._registered = Lease(), False
        self._quiet_requests.appendleft(self._quiet)
        self._in_worker_loop(lambda: self._watcher.on_lease_lost(lost))
        return 0

    def _ping_the_loop(self) -> None:
        def answer() -> None:
            self._pinged_at, self._stall_reported = None, False

        if self._pinged_at is None:
            self._pinged_at = monotonic()
            self._in_worker_loop(answer)

    async def _cope_with_stall(self, seconds: float, deadline: float) -> None:
        if not self._stall_reported:
            self._stall_reported = True
            blocker = self._inspector.blocker()
            log.warning(
                "The event loop has been blocked for %s by %s. Blocking calls belong in a plain def handler.",
                format_duration(seconds),
                f"job {blocker}" if blocker else "code outside any job",
            )
        unstarted = [attempt for lane in self._slots.lanes.values() for attempt in lane.take_ready()]
        unstarted = [attempt for attempt in unstarted if attempt.lease is self.lease]
        # The lease comes first. The claimer hands back whatever is left, once the event loop runs again.
        with suppress(DatabaseError, TimeoutError):
            async with asyncio.timeout(deadline):
                for first in range(0, len(unstarted), _HAND_BACK_BATCH):
                    await settle(self._connection, unstarted[first : first + _HAND_BACK_BATCH])

    def _in_worker_loop(self, callback: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # It has closed.
            self._worker_loop.call_soon_threadsafe(callback)
