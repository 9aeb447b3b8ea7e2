"""Lookout: it learns which of a worker's queues have work, from hints and by polling. The claimer drives it."""

import asyncio
import random
from collections.abc import Callable, Mapping, Sequence
from time import monotonic

from jobyard.store import claims
from jobyard.store.connect.database import Connection
from jobyard.worker.attempt import Lane
from jobyard.worker.flags import FlagWatcher
from jobyard.worker.heartbeat import Heartbeat
from jobyard.worker.peers import LONGEST_DELAY, Calls
from jobyard.worker.scan import Scan

_FIRST_POLL = 0.01
_QUICK_JOB = 0.001
_NEVER_ASIDE = 2
_LONGER_WHEN_AGAIN = 5


class Lookout:
    def __init__(
        self,
        connection: Connection,
        lanes: Mapping[str, Lane],
        scans: Mapping[str, Scan],
        types: Sequence[str],
        flags: FlagWatcher,
        heartbeat: Heartbeat,
        poll_interval: float,
        wake: Callable[[], None],
    ) -> None:
        self._connection = connection
        self._lanes = lanes
        self._scans = scans
        self._types = types
        self._flags = flags
        self._heartbeat = heartbeat
        self._poll_interval = poll_interval
        self._wake = wake
        self._calls = Calls()
        self._aside_until: dict[str, float] = {}
        self._back_at: dict[str, float] = {}
        """When each queue's last standing aside was to end. It is kept afterwards, and through a hint."""
        self._poll_gap = _FIRST_POLL
        self._poll_at = 0.0
        self._polled: asyncio.Future[bool] | None = None

    @property
    def due_at(self) -> float:
        return min(self._poll_at, self._calls.next_at)

    def hint(self, queue: str) -> None:
        """The queue probably has work."""
        if lane := self._lanes.get(queue):
            self._aside_until.pop(queue, None)
            scan = self._scans[queue]
            lane.has_work = scan.hinted = scan.floor.hinted = True
            self.poll_soon()
            if scan.frees_tenants:
                self._poll_at = 0.0
            self._wake()

    def hear(self, queue: str, ticket: int | None) -> None:
        """A hint that the worker's peers hear too. One with no ticket is for all of them."""
        if queue not in self._lanes:
            return
        peers, now = self._heartbeat.peers, monotonic()
        if ticket is None or not peers.others or self._calls.all_answer(queue, now):
            self.hint(queue)
            return
        delay, due_at = peers.delay(ticket), self.due_at
        if delay < LONGEST_DELAY:
            self._calls.plan(queue, now + delay)
        if not delay:
            self.hint(queue)
            return
        self._scans[queue].hinted = self._scans[queue].floor.hinted = True
        self.poll_by(now + delay)
        if self.due_at < due_at:
            self._wake()

    def hear_call(self, queue: str, caller: int, reach: int) -> None:
        peers = self._heartbeat.peers
        if (places := peers.after(caller)) is None:
            return
        if reach >= peers.others:
            self._calls.all_were_called(queue, monotonic())
        if 0 < places <= reach:
            self.hint(queue)

    def poll_now(self) -> None:
        for scan in self._scans.values():
            scan.floor.hinted = True
        self._poll_at = 0.0
        self._wake()

    def poll_by(self, moment: float) -> None:
        self._poll_at = min(self._poll_at, moment)

    def poll_soon(self) -> None:
        # Hints are coalesced, so more jobs may have come unannounced. Look again soon, then less often.
        self._poll_gap = _FIRST_POLL
        self.poll_by(monotonic() + _FIRST_POLL)

    def stands_aside(self, lane: Lane) -> bool:
        """Whether to leave a backlog of quick jobs to the first peers for a moment, because claims are held up.

        The database then sets the pace. More claimers would only make all batches smaller, and so lower it.
        Each try passes all that was claimed meanwhile, so one that is held up again at once stays away for longer.
        """
        scan = self._scans[lane.name]
        held_up, scan.held_up = scan.held_up, False
        if not held_up or lane.mean_duration > _QUICK_JOB or self._heartbeat.peers.place < _NEVER_ASIDE:
            return False
        now, seconds = monotonic(), LONGEST_DELAY * random.uniform(0.5, 1)
        if lane.name in self._back_at and now < self._back_at[lane.name] + LONGEST_DELAY:
            seconds *= _LONGER_WHEN_AGAIN
        self._aside_until[lane.name] = self._back_at[lane.name] = until = now + seconds
        self.poll_by(until)
        return True

    async def look_for_work(self) -> bool:
        """Poll now, and return whether any queue may have a job that can be claimed now."""
        self._polled = asyncio.get_running_loop().create_future()
        self.poll_now()
        return await self._polled

    async def poll_if_due(self, now: float) -> None:
        if now < self._poll_at:
            return
        asker = self._polled if self._polled and not self._polled.done() else None
        self._poll_gap = min(self._poll_gap * 4, self._poll_interval)
        self._poll_at = monotonic() + self._poll_gap
        self._aside_until = {name: until for name, until in self._aside_until.items() if until > now and not asker}
        self.poll_by(min(self._aside_until.values(), default=self._poll_at))
        if quiet := [name for name, lane in self._lanes.items() if not (lane.has_work or name in self._aside_until)]:
            floors = [None if asker else self._scans[name].floor.begin_poll(now) for name in quiet]
            for seen in await self._look(quiet, floors):
                if seen.wait is None:
                    self._follow_hint_below_floor(seen.queue)
                elif seen.wait > 0:
                    self.poll_by(monotonic() + seen.wait)
                else:
                    self._lanes[seen.queue].has_work = True
        if asker and not asker.done():
            asker.set_result(any(lane.has_work for lane in self._lanes.values()))

    async def first_above_floor(self, queue: str) -> claims.Sighting | None:
        """The job at which a claim is to start, in a queue that has a floor. None if there is nothing to claim."""
        scan = self._scans[queue]
        scan.hinted = False
        for seen in await self._look([queue], [scan.floor.since]):
            if seen.wait is not None:
                return seen
            self._follow_hint_below_floor(queue)
        return None

    async def call_peers(self, now: float) -> None:
        """Call it after the claims. A queue that still has work then has more than the worker has room for."""
        for queue, reach in self._calls.take_due(now):
            called = self._lanes[queue].has_work and await claims.call_peers(
                self._connection,
                *(self._heartbeat.lease.worker_id, queue, self._types, self._flags.forbidden),
                since=self._scans[queue].floor.since,
                reach=reach,
            )
            if called and reach < self._heartbeat.peers.others:
                self._calls.widen(queue, reach, monotonic())

    async def _look(self, queues: list[str], floors: claims.Floors) -> list[claims.Sighting]:
        thorough = [name for name in queues if self._scans[name].floor.at_every_priority]
        found = await claims.find_work(self._connection, queues, self._types, self._flags.forbidden, floors, thorough)
        since, now = dict(zip(queues, floors, strict=True)), monotonic()
        for seen in found:
            self._scans[seen.queue].floor.note(seen, since[seen.queue], now)
        return found

    def _follow_hint_below_floor(self, queue: str) -> None:
        floor = self._scans[queue].floor
        if floor.since and floor.hinted:
            self.poll_by(floor.full_look_at)
