"""Turns: how far one claimer has got in a queue's round of tenants. `functions/turns/` goes round."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

import msgspec

from jobyard.store.connect.database import Row

_MOST_MARKS = 64


class Turns:
    """It stays empty, and costs a claim nothing, until a tenant has jobs in the queue."""

    def __init__(self) -> None:
        self._places: dict[int, list[int]] = {}
        """For each priority: the round, the spot of the tenant whose turn it is, and the starts that it has left."""
        self._marks: dict[tuple[int, str | None], Row] = {}
        """For some tenants, the job that was claimed last."""

    def __bool__(self) -> bool:
        return bool(self._places)

    @property
    def places(self) -> str | None:
        return msgspec.json.encode(self._places).decode() if self._places else None

    @property
    def marks(self) -> str | None:
        marks = [{name: row[name] for name in ("priority", "tenant", "run_at", "seq")} for row in self._marks.values()]
        return msgspec.json.encode(marks).decode() if marks else None

    def move_on(self, last: Row) -> None:
        """Go on after this job, the last of a claim. The higher priorities have run out, so their places can stay."""
        self._places[last["priority"]] = last["turn"]

    def go_back(self, unstarted: Row) -> None:
        """Give a job its turn again. Otherwise the tenants that follow one with slow jobs would lose theirs."""
        this_round, spot, remaining = unstarted["turn"]
        self._places[unstarted["priority"]] = [this_round, spot, remaining + 1]
        self.forget_marks()

    def mark(self, rows: Sequence[Row]) -> None:
        """Only a few tenants need marks. Among many, none has enough dead index entries to slow a claim."""
        latest = {(row["priority"], row["tenant"]): row for row in rows[-4 * _MOST_MARKS :]}
        kept = (item for item in self._marks.items() if item[0] not in latest)
        self._marks = {} if len(latest) > _MOST_MARKS else latest | dict(islice(kept, _MOST_MARKS - len(latest)))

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
