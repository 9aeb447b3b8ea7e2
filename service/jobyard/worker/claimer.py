"""Claimer: the loop that claims jobs in batches, as the slots ask for them."""

import logging
from collections.abc import Mapping
from time import monotonic

from jobyard.concurrency.chore import RETRY_AFTER, Chore
from jobyard.concurrency.loop import Loop
from jobyard.errors import DatabaseUnavailable
from jobyard.store import claims
from jobyard.store.connect.database import Connection, Row
from jobyard.telemetry.metrics import Series, WorkerMetrics
from jobyard.worker.attempt import AHEAD_SECONDS, MOST_AHEAD, Attempt, Lane
from jobyard.worker.completer import Completer
from jobyard.worker.flags import FlagWatcher
from jobyard.worker.handler import Handler
from jobyard.worker.heartbeat import Heartbeat
from jobyard.worker.lease import Lease
from jobyard.worker.lookout import Lookout
from jobyard.worker.scan import Scan
from jobyard.worker.slots import Slots

log = logging.getLogger("jobyard")

SUSPECT_AFTER_CRASHES = 3  # take_back_jobs.sql counts on this
SUSPECT_PATIENCE = 30.0
_STALE_AFTER = 3 * AHEAD_SECONDS
_CHECK_CLAIMS_EVERY = 10.0


class Claimer(Loop):
    name = "claimer"

    def __init__(
        self,
        connection: Connection,
        handlers: Mapping[str, Handler],
        slots: Slots,
        completer: Completer,
        heartbeat: Heartbeat,
        flags: FlagWatcher,
        metrics: WorkerMetrics,
        poll_interval: float,
    ) -> None:
        super().__init__()
        self.claiming = True
        self.in_flight = False
        self._connection = connection
        self._handlers = handlers
        self._types = list(handlers)
        self._no_restart_types = [name for name, handler in handlers.items() if not handler.restarts]
        self._slots = slots
        self._completer = completer
        self._heartbeat = heartbeat
        self._flags = flags
        self._metrics = metrics
        self._scans = {name: Scan() for name in slots.lanes}
        """The queue that has gone longest without a job comes first, so that none keeps a tenant's room to itself."""
        self._kinds: dict[str, dict[str, tuple[Handler, Series]]] = {name: {} for name in slots.lanes}
        self._claiming_from = {name: Chore(f"claim from queue {name}", MOST_AHEAD) for name in slots.lanes}
        self._handing_back = Chore("hand back jobs whose claim was never heard of", MOST_AHEAD)
        self.chores = [*self._claiming_from.values(), self._handing_back]
        self._next_claim = 1
        self._one_at_a_time = False
        self._suspect_patience = SUSPECT_PATIENCE
        self._poll_interval = poll_interval
        self.lookout = Lookout(
            connection, slots.lanes, self._scans, self._types, flags, heartbeat, poll_interval, self.wake
        )
        self._check_claims_at = monotonic() + _CHECK_CLAIMS_EVERY

    async def step(self) -> float:
        slots, now = self._slots, monotonic()
        slots.hand_back(claimed_before=now - _STALE_AFTER)
        if now >= self._check_claims_at:
            await self._hand_back_unknown_claims()
        if slots.suspect and not slots.suspect.started:
            self._see_to(slots.suspect, now)
        if slots.suspect:
            return AHEAD_SECONDS
        if not self.claiming:
            return self._poll_interval
        # More claims would only add to the jobs that are run again should this worker be given up.
        if self._completer.behind or now > self._heartbeat.lease.good_until:
            return 0.005 if self._completer.behind and not self._completer.failing else AHEAD_SECONDS

        await self.lookout.poll_if_due(now)
        slots.dispatch()
        claimed = any([await self._top_up(slots.lanes[name]) for name in list(self._scans)])
        await self.lookout.call_peers(now)
        if claimed:
            return 0
        until_poll = self.lookout.due_at - monotonic()
        return min(until_poll, AHEAD_SECONDS) if any(lane.ready for lane in slots.lanes.values()) else until_poll

    def _see_to(self, suspect: Attempt, now: float) -> None:
        """Start a suspect once the worker is empty. A long job must not keep all the other slots idle for it."""
        if suspect.stop:
            self._slots.hand_back_suspect()
        elif self._completer.idle and not self._slots.running:
            self._suspect_patience = SUSPECT_PATIENCE
            self._slots.start_suspect()
        elif now - suspect.claimed_at > self._suspect_patience:
            # It waits longer each time, so that the job does get to run beside jobs of any length.
            log.warning("Job %s is put off, because this worker's other jobs have not ended.", suspect)
            self._slots.hand_back_suspect(delay=10 * self._suspect_patience)
            self._suspect_patience *= 2

    async def _top_up(self, lane: Lane) -> bool:
        """Claim for the lane if it needs it, and return whether a claim was made."""
        if not (lane.has_work or lane.reserved) or self._slots.suspect or not self.claiming:
            return False
        scan, now = self._scans[lane.name], monotonic()
        ahead = 0 if scan.ahead_refused else lane.worth_claiming_ahead(now)
        if scan.in_turn:
            ahead //= 2  # A newcomer waits for the claim that is under way, and then for its own.
        free, finished = lane.reserved, lane.finished
        waiting = max(len(lane.ready) - lane.finished_during_claim, 0)  # when this claim's jobs arrive
        if not free and (waiting > ahead // 2 or not ahead):
            lane.refill_at = ahead // 2 + lane.finished_during_claim if ahead else -1
            return False
        chore = self._claiming_from[lane.name]
        most = 1 if self._one_at_a_time else min(free + max(ahead - waiting, 0), chore.most)
        free = min(free, most)

        if lane.first_handed_back:
            scan.turns.go_back(lane.first_handed_back)
            lane.first_handed_back = 0
        first, aside = None, self.lookout.stands_aside(lane)
        if aside or (scan.floor.since and not (first := await self.lookout.first_above_floor(lane.name))):
            lane.has_work = scan.hinted and not aside
            self._slots.fill(lane, [])
            return True
        if first and first.listed:
            most, free = min(most, first.listed), min(free, first.listed)
        lease, rows, set_aside = self._heartbeat.lease, None, False
        if chore.due:
            with chore.trying(most):
                rows, set_aside = await self._claim(lane, lease, free, most, scan.begin(now, first))
        if rows is None:
            # Other queues get its slots, until a poll finds its work again.
            lane.has_work = False
            self.lookout.poll_by(monotonic() + RETRY_AFTER / chore.most)
            self._slots.fill(lane, [])
            return True
        if scan.end(rows, free, most, monotonic()):
            # A hint that no scan from the start has followed yet still stands.
            lane.has_work = scan.hinted or set_aside
            if rows and scan.floor.worth_having and not scan.floor.since:
                self.lookout.poll_by(0)  # to set it again before the next job comes
        if rows:
            # Where tenants take turns, a deeper `ready` would keep a newcomer waiting, unless it has run dry.
            lane.finished_during_claim = 0 if scan.in_turn and lane.ready else min(lane.finished - finished, ahead)
            self._scans[lane.name] = self._scans.pop(lane.name)
            self.lookout.poll_soon()
        self._hand_over(lane, self._attempts(lane, rows, lease))
        return True

    async def _claim(
        self, lane: Lane, lease: Lease, free: int, most: int, bounds: claims.Bounds
    ) -> tuple[list[Row], bool]:
        first = self._next_claim
        self._next_claim += most
        self.in_flight = True
        try:
            await self._completer.catch_up_on_keys()
            return await claims.claim(
                self._connection,
                lease.worker_id,
                first_claim=first,
                queue=lane.name,
                types=self._types,
                no_restart_types=self._no_restart_types,
                forbidden_flags=self._flags.forbidden,
                free=free,
                most=most,
                bounds=bounds,
                turns=self._scans[lane.name].turns,
            )
        except DatabaseUnavailable:
            self._check_claims_at = 0.0  # It may have committed.
            raise
        finally:
            self.in_flight = False

    def _attempts(self, lane: Lane, rows: list[Row], lease: Lease) -> list[Attempt]:
        kinds, now = self._kinds[lane.name], monotonic()
        for name in {row["type"] for row in rows} - kinds.keys():
            kinds[name] = self._handlers[name], self._metrics.series(lane.name, name)
        return [Attempt(row, lane, *kinds[row["type"]], lease, now) for row in rows]

    def _hand_over(self, lane: Lane, attempts: list[Attempt]) -> None:
        suspect = next((a for a in attempts if a.row["crashes"] >= SUSPECT_AFTER_CRASHES), None)
        self._one_at_a_time = suspect is not None
        if not self.claiming:
            lane.ready.extend(attempts)
            self._slots.hand_back()
        elif suspect:
            log.warning("Job %s was there for %d crashes, so it will run alone.", suspect, suspect.row["crashes"])
            lane.ready.extend(attempt for attempt in attempts if attempt is not suspect)
            self._scans[lane.name].rewind()
            lane.has_work = True
            self._slots.isolate(suspect)
        else:
            self._slots.fill(lane, attempts)

    async def _hand_back_unknown_claims(self) -> None:
        # Only this loop claims, so no claim of its own is under way.
        known = [attempt.claim for attempt in (*self._slots.claimed(), *self._completer.unwritten())]
        worker_id = self._heartbeat.lease.worker_id
        rest = RETRY_AFTER
        with self._handing_back.trying() as most:
            count = await claims.hand_back_unknown(self._connection, worker_id, known, self._next_claim, most)
            if count:
                log.warning("Handed back %d jobs whose claim this worker never heard of.", count)
            self._heartbeat.first_claim = min(known, default=self._next_claim)
            rest = 0 if count == most else _CHECK_CLAIMS_EVERY
        self._check_claims_at = monotonic() + rest
