"""Peers: workers that take the same jobs. They share out the hints, so that one job does not send all to the database.

All hear a hint, whose ticket picks one to answer at once. The next few look a little later, in case that one is dead or
stuck, and the rest within a second. One that has no room calls on more and more of the others, while a job waits.
No worker depends on another: if their lists differ, a hint is answered twice, or a moment late.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_DELAYS = (0.0, 0.01, 0.03, 0.09, 0.27)
LONGEST_DELAY = 1.0
_FIRST_REACH = 2
_WIDENING = 4
_CALL_EVERY = 0.01
_ALL_ANSWER_FOR = 1.0
_DO_UPKEEP = 5
_STANDBY_REST = 30.0
_FOLLOW_UP = 0.1


class Peers:
    """As of a heartbeat. `ids` is in the same order for all. A worker that is not among them answers every hint."""

    def __init__(self, ids: Sequence[int] = (), own_id: int = 0, *, listening: bool = False) -> None:
        self._listening = listening
        self._places = {each: place for place, each in enumerate(ids if own_id in ids else [own_id])}
        self.place = self._places[own_id]
        self.others = len(self._places) - 1

    def delay(self, ticket: int = 0) -> float:
        """How many seconds this worker leaves a hint to the others. It leaves none to those that only poll."""
        rank = (self.place - ticket) % len(self._places) if self._listening else 0
        return _DELAYS[rank] if rank < len(_DELAYS) else LONGEST_DELAY

    @property
    def stands_by(self) -> bool:
        """Whether it leaves routine upkeep to the first peers."""
        return self.place >= _DO_UPKEEP

    def upkeep_rest(self, asked: float) -> float:
        """A short rest is no routine: it follows up on work that the loop has just done."""
        return max(asked, _STANDBY_REST) if self.stands_by and asked > _FOLLOW_UP else asked

    def after(self, caller: int) -> int | None:
        """How many places this worker comes after another. None if that is no peer."""
        return (self.place - self._places[caller]) % len(self._places) if caller in self._places else None


@dataclass
class _Call:
    at: float
    reach: int


class Calls:
    """The calls on its peers that a worker is to make, should it have no room by then."""

    def __init__(self) -> None:
        self._planned: dict[str, _Call] = {}
        self._all_answer_until: dict[str, float] = {}

    @property
    def next_at(self) -> float:
        return min((call.at for call in self._planned.values()), default=float("inf"))

    def plan(self, queue: str, at: float) -> None:
        call = self._planned.setdefault(queue, _Call(at, _FIRST_REACH))
        if call.reach == _FIRST_REACH:
            call.at = min(call.at, at)

    def take_due(self, now: float) -> Iterator[tuple[str, int]]:
        """Each queue, with how many peers to call on."""
        for queue in list(self._planned):
            if (call := self._planned.get(queue)) and call.at <= now:
                yield queue, self._planned.pop(queue).reach

    def widen(self, queue: str, reach: int, now: float) -> None:
        self._planned[queue] = _Call(now + _CALL_EVERY, reach * _WIDENING)

    def all_were_called(self, queue: str, now: float) -> None:
        """Few have room, then. For a while it is cheaper for those to answer every hint than to be called."""
        self._planned.pop(queue, None)
        self._all_answer_until[queue] = now + _ALL_ANSWER_FOR

    def all_answer(self, queue: str, now: float) -> bool:
        return now < self._all_answer_until.get(queue, 0)
