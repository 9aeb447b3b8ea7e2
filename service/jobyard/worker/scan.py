"""Scan position: how far into a queue a worker's claims have got."""

from datetime import datetime
from time import process_time
from typing import Literal, TypeAlias

from jobyard.store.claims import Bounds, Sighting
from jobyard.store.connect.database import Row
from jobyard.store.turns import Turns
from jobyard.values.stored_options import may_have_limit
from jobyard.worker.floor import Floor

_Key: TypeAlias = tuple[int, datetime | None, int]
_START: _Key = (101, None, 0)
_ANY_PRIORITY = -101
_LOOK_BACK_EVERY = 0.1
_LOOK_BACK_AFTER_HINT = 0.02
_RESCAN_SHARE = 0.03
_LONGEST_RESCAN_GAP = 5.0
_HELD_UP_BY = 0.01
_LONGEST_FOR_A_ROW = 0.00002


class Scan:
    """Claims resume after the last one's key, and go back to the start now and then for what has come in behind.

    Going back passes every dead index entry, and an old snapshot keeps them all. So a rescan gets only a
    small share of the time, and between rescans the look back is for higher priorities alone.

    Where tenants take turns, their marks stand in for the key. A rescan drops the marks, but no turn.

    A queue that keeps running out has no position. There a floor, if it has one, says where each claim is to start.
    """

    def __init__(self) -> None:
        self.hinted = False
        self.ahead_refused = False
        """The last claim stopped short, perhaps at a job that may only be claimed for a free slot."""
        self.turns = Turns()
        self.floor = Floor()
        self.in_turn = False
        """In the last claim that got jobs, tenants took turns."""
        self.frees_tenants = False
        """The last claim had a job whose end may give its tenant room, in other queues too."""
        self.held_up = False
        """The last claim left work behind, and the worker sat idle for much longer than its quickest claim explains."""
        self._least_cost = float("inf")
        self._position = _START
        self._kind: Literal["resume", "rescan", "above", "level"] = "rescan"
        self._began = self._cpu_before = self._looked_back_at = self._next_rescan_at = self._usual_cost = 0.0

    def rewind(self) -> None:
        self._position = _START

    def begin(self, now: float, first: Sighting | None = None) -> Bounds:
        """Where the next claim is to look. From a `first` job above the floor, it keeps to that job's priority."""
        self._began, self._cpu_before = now, process_time()
        if first and first.priority is not None and first.seq is not None:
            self._kind, self._position = "level", _START
            self.turns.forget_marks()
            return first.priority, first.run_at, first.seq - 1, first.priority - 1
        due = now - self._looked_back_at > (_LOOK_BACK_AFTER_HINT if self.hinted else _LOOK_BACK_EVERY)
        if self._position is _START or (due and now >= self._next_rescan_at):
            self._kind, self._position, self._looked_back_at, self.hinted = "rescan", _START, now, False
            self.turns.forget_marks()
        elif due:
            self._kind = "above"
            return *_START, self._position[0]
        else:
            self._kind = "resume"
        return *self._position, _ANY_PRIORITY

    def end(self, rows: list[Row], free: int, most: int, now: float) -> bool:
        """Take note of the claim's rows, and return whether the queue has run out."""
        cost = now - self._began
        self._least_cost = min(self._least_cost, cost)
        expected = self._least_cost + len(rows) * _LONGEST_FOR_A_ROW
        # Handlers that keep the process busy also delay the reply, and then more workers do help.
        idle = cost - (process_time() - self._cpu_before)
        self.held_up = idle > expected + _HELD_UP_BY and (len(rows) == most or self._kind == "above")
        if rows:
            self.in_turn = bool(rows[-1]["turn"])
            if self.in_turn:
                self.turns.move_on(rows)
                self.turns.mark(rows)
            self.frees_tenants = self.in_turn and any(row["wakes"] and row["tenant"] for row in rows[:free])
        if self._kind == "above":
            if not rows:  # Otherwise there may be more up there, and they come first.
                self._looked_back_at = now
            return False
        if self._kind == "rescan":
            self._next_rescan_at = now + min((cost - self._usual_cost) / _RESCAN_SHARE, _LONGEST_RESCAN_GAP)
        else:
            self._usual_cost = cost
        # After a job with a limit key the next probably has one too. Claiming ahead would lock many, and take none.
        self.ahead_refused = len(rows) < most or (bool(rows) and may_have_limit(rows[-1]["options"]))
        if len(rows) < free:
            self.rewind()
            return True
        if self._kind == "level":
            if len(rows) == most and (most > free or now >= self.floor.full_look_at):
                self.floor.drop()  # A busy queue has no polls, which would look below it.
            return False
        # The position is for when no tenant has a job left, so only the other jobs move it.
        if last := next((row for row in reversed(rows) if row["tenant"] is None), None):
            self._position = last["priority"], last["run_at"], last["seq"]
        elif rows and self._position is _START:
            self._position = rows[-1]["priority"], None, 0
        return False
