"""Turns: how far one claimer has got in a queue's round of tenants. `functions/turns/` goes round."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from operator import itemgetter
from typing import Any, TypeAlias

import msgspec

from jobyard.store.connect.database import Row

_Places: TypeAlias = dict[int, list[int]]
"""For each priority: the round, the spot of the tenant whose turn it is, and the starts that it has left."""

_MOST_MARKS = 64
_CLAIMS_REMEMBERED = 4
"""The jobs that a worker has yet to start are from its last two or three claims."""
_TURN = itemgetter("claim", "priority", "turn")
_MARK = ("priority", "tenant", "run_at", "seq")


class Turns:
    """It stays empty, and costs a claim nothing, until a tenant has jobs in the queue."""

    def __init__(self) -> None:
        self._places: _Places = {}
        self._marks: dict[tuple[int, str | None], dict[str, Any]] = {}
        """For some tenants, the job that was claimed last."""
        self._recent: deque[tuple[_Places, list[tuple[int, int, list[int]]]]] = deque(maxlen=_CLAIMS_REMEMBERED)
        """The places before each claim, and the number, priority and turn of each of its jobs."""

    def __bool__(self) -> bool:
        return bool(self._places)

    @property
    def places(self) -> str | None:
        return msgspec.json.encode(self._places).decode() if self._places else None

    @property
    def marks(self) -> str | None:
        return msgspec.json.encode(list(self._marks.values())).decode() if self._marks else None

    def move_on(self, rows: Sequence[Row]) -> None:
        """Go on after these jobs, which one claim has taken in turn."""
        self._recent.append((dict(self._places), list(map(_TURN, rows))))
        # Any higher priority has run out, so its place does not matter.
        self._places[rows[-1]["priority"]] = rows[-1]["turn"]

    def go_back(self, unstarted: int) -> None:
        """Undo the turns from this claim number on, whose job was handed back.

        Otherwise the tenants that come after one with slow jobs would lose their turn in every round.
        """
        for before, turns in self._recent:
            if any(claim == unstarted for claim, _, _ in turns):
                self._places = before | {priority: turn for claim, priority, turn in turns if claim < unstarted}
                self._recent.clear()
                self.forget_marks()
                return

    def mark(self, rows: Sequence[Row]) -> None:
        """Only a few tenants need marks. Among many, none has enough dead index entries to slow a claim.

        Their priority has, so one mark is still kept, at which the search for a higher priority stops.
        """
        latest = {(row["priority"], row["tenant"]): row for row in rows[-4 * _MOST_MARKS :]}
        if len(latest) > _MOST_MARKS:
            self.forget_marks()
            latest = dict([latest.popitem()])
        others = islice((item for item in self._marks.items() if item[0] not in latest), _MOST_MARKS - len(latest))
        self._marks = {whose: {name: row[name] for name in _MARK} for whose, row in latest.items()} | dict(others)

    def forget_marks(self) -> None:
        self._marks = {}


class SharedTurns:
    """Turns that a web server keeps for its HTTP workers. Claims that overlap each get their own, so none is lost."""

    def __init__(self) -> None:
        self._idle: dict[str, list[Turns]] = {}

    @contextmanager
    def borrow(self, queue: str) -> Iterator[Turns]:
        idle = self._idle.get(queue)
        turns = idle.pop() if idle else Turns()
        try:
            yield turns
        finally:
            if turns:
                self._idle.setdefault(queue, []).append(turns)
