"""In-memory checkpoints and messages of a trial. They stand where the database does, behind the worker's own replay."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import msgspec

from jobyard.checkpoint_info import CheckpointInfo
from jobyard.errors import InvalidInput
from jobyard.running import Requests
from jobyard.store.joins import batch_to_join
from jobyard.store.messages import Message
from jobyard.values.checkpoints import Earlier, Entry, Kept
from jobyard.values.enqueueable import Enqueueable
from jobyard.workflow import Step

WAITING = Kept("waiting", remaining=3600)
PAUSE = "jobyard.testing.pause "
"""A sleep whose name starts so never ends and leaves no trace."""


class Memory(Requests):
    """A sleep is over at once. Any other wait ends only as the test says."""

    def __init__(self, parent_results: str) -> None:
        self.messages: list[Message] = []
        self.timeouts: set[str] = set()
        self.join_ends: dict[str, Kept] = {}
        self.joined: dict[str, Step] = {}
        self.frozen = False
        """Whether it holds a stored job's checkpoints, to which nothing is added."""
        self._rows: dict[str, tuple[CheckpointInfo, Kept]] = {}
        self._try_again: set[str] = set()
        self._parent_results = parent_results

    def listed(self) -> list[CheckpointInfo]:
        return [info for info, _ in self._rows.values()]

    def __contains__(self, name: str) -> bool:
        return name in self._rows

    def load(self, checkpoints: Iterable[CheckpointInfo]) -> None:
        self.frozen = True
        for info in checkpoints:
            kept = Kept(info.state, msgspec.json.encode(info.value).decode(), acted_on=info.acted_on)
            self._rows[info.name] = info, WAITING if info.state == "waiting" else kept

    def try_again(self, names: Iterable[str]) -> None:
        """The handler has raised, and had not acted on these failures."""
        self._try_again.update(names)

    async def save(self, state: str) -> None:
        """There is nothing to commit. The trial gets the state when the context sets `saved`."""

    async def parent_results(self) -> tuple[str, str | None]:
        return self._parent_results, None

    async def read_checkpoints(self) -> dict[str, Earlier]:
        return {
            name: Earlier(info.kind, info.number, name in self._try_again, kept)
            for name, (info, kept) in self._rows.items()
        }

    async def write_checkpoint(self, entry: Entry) -> Kept:
        if entry.name.startswith(PAUSE) or self.frozen:
            return WAITING
        if entry.kind == "receive":
            return self._put(entry, self._receive(entry))
        if entry.kind == "join":
            return self._put(entry, self.join_ends.pop(entry.name, WAITING))
        return self._put(entry, Kept("completed", entry.value, entry.secrets))

    async def start_join(self, name: str, item: Enqueueable) -> Kept:
        batch_to_join(name, item, None).describe()  # It raises for what a worker would refuse.
        assert isinstance(item, Step)
        self.joined[name] = item
        return await self.write_checkpoint(Entry(name, "join"))

    async def act_on(self, waits: Sequence[str], runs: Sequence[Entry]) -> bool:
        for name in waits:
            info, kept = self._rows[name]
            self._rows[name] = replace(info, acted_on=True), kept._replace(acted_on=True)
        for run in runs:
            self._put(run, Kept("failed", run.value, acted_on=True))
        return True

    def _receive(self, entry: Entry) -> Kept:
        if entry.name in self.timeouts:
            if entry.seconds is None and entry.until is None:
                raise InvalidInput(f"The receive {entry.name!r} has no timeout, so it cannot time out.")
            self.timeouts.remove(entry.name)
            return Kept("timed_out")
        for place, message in enumerate(self.messages):
            if message.name == entry.message:
                del self.messages[place]
                return Kept("completed", message.data, message.secrets)
        return WAITING

    def _put(self, entry: Entry, kept: Kept) -> Kept:
        now, name = datetime.now(UTC), entry.name
        earlier = self._rows[name][0] if name in self._rows else None
        began = earlier.started_at if earlier and earlier.state == "waiting" else now
        info = CheckpointInfo(
            number=earlier.number if earlier else len(self._rows) + 1,
            name=name,
            kind=entry.kind,
            state=kept.state,
            acted_on=kept.acted_on,
            started_at=began - timedelta(seconds=entry.ran_for or 0),
            finished_at=None if kept.state == "waiting" else now,
            until=entry.until if entry.seconds is None else began + timedelta(seconds=entry.seconds),
            message=entry.message,
            workflow_id=None,
            value=msgspec.json.decode(kept.value or "null"),
        )
        self._rows[name] = info, kept
        self._try_again.discard(name)
        return kept
