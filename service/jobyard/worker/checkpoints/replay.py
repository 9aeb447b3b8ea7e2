"""Replay: one run of a handler against its job's checkpoints. It reaches the database only through `Requests`."""

import asyncio
import inspect
import sys
import weakref
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from time import monotonic
from typing import Any, NamedTuple, Protocol, TypeVar, cast

from jobyard.errors import CheckpointRefused, InvalidInput
from jobyard.running import Checkpoints, Requests
from jobyard.security.masking import Masker
from jobyard.steering import Snooze
from jobyard.telemetry.tracing import CheckpointSpans
from jobyard.values import checks
from jobyard.values.checkpoints import Earlier, Entry, Kept, Kind, Waits
from jobyard.values.enqueueable import Enqueueable
from jobyard.worker.checkpoints import encoding
from jobyard.worker.checkpoints.blocking_calls import BlockingCalls, require_transaction
from jobyard.worker.checkpoints.branches import Parents, Task, beside
from jobyard.worker.checkpoints.caller import Ending, Suspended
from jobyard.worker.checkpoints.encoding import Shape
from jobyard.worker.checkpoints.suspension import Suspension

T = TypeVar("T")
MOST_CHECKPOINTS = 20_000
MOST_BYTES = 64 * 1024 * 1024
_LINGER = 0.00005
"""For each checkpoint that a run has replayed, it may sleep so many seconds in its slot.

That is about what the replay has cost. So a loop of short sleeps does not replay itself for every one of them.
"""

_SHORTEST_LOOK, _LONGEST_LOOK = 0.001, 1.0

_inside: ContextVar[tuple["Replay", str] | None] = ContextVar("jobyard.inside", default=None)


class Host(Protocol):
    """What a replay needs of its attempt."""

    @property
    def has_run(self) -> bool:
        """Whether the job may have checkpoints already."""

    @property
    def handler_task(self) -> "Task | None":
        """The task of an async handler."""

    @property
    def requests(self) -> Requests: ...
    @property
    def masker(self) -> Masker: ...
    def notice_stop(self) -> bool: ...
    async def call_blocking(self, function: Callable[[], object]) -> Ending: ...
    async def keep_in(self, conn: object, after: int, run: Entry) -> None:
        """With a sync connection it must not suspend."""


class _Failure(NamedTuple):
    """One that the handler has been told of, and has not acted on."""

    task: Task
    tree: Parents
    error: Exception
    run: Entry | None

    def may_lead_to(self, task: Task) -> bool:
        """Whether a checkpoint that this task, the current one, begins now may be an answer to it."""
        return sys.exception() is self.error or not beside(self.task, task, self.tree)


class Replay(Checkpoints):
    """Its methods run on the event loop."""

    def __init__(self, host: Host) -> None:
        host = self._host = cast(Host, weakref.proxy(host))  # so that no cycle keeps the attempt
        self._suspension = Suspension(lambda: host.handler_task)
        self._calls = BlockingCalls(lambda function: host.call_blocking(function), self._suspension)
        self._spans = CheckpointSpans()
        self._earlier: dict[str, Earlier] | None = None if host.has_run else {}
        self._one_at_a_time = asyncio.Lock()
        self._names: set[str] = set()
        self._failures: dict[str, _Failure] = {}
        self._undecided: list[str] = []
        self._broken: Exception | None = None
        """Why no checkpoint may begin any more: a handler might answer it with a refund, and on replay go on."""
        self._count = self._number = self._bytes = 0
        self._linger = 0.0
        self._given: list[tuple[Kept, Shape]] = []
        self._taught = 0

    @property
    def waits(self) -> Waits:
        return Waits(self._suspension.awaited, self._undecided or None)

    def teach(self, masker: Masker) -> None:
        """Tell the attempt's masker what the handler has been given since the last call. It is safe from any thread."""
        for place in range(self._taught, len(self._given)):
            encoding.teach(masker, *self._given[place])
            self._taught = place + 1

    async def close(self, told_to_stop: Callable[[], bool]) -> None:
        """Call it when the handler has ended."""
        await self._suspension.close(told_to_stop)
        self._undecided = [name for name, failure in self._failures.items() if failure.run is None]
        self._failures, self._broken = {}, None  # They lead back to the attempt.

    def refuse_inside(self, what: str) -> None:
        if (inside := _inside.get()) and inside[0] is self:
            raise InvalidInput(
                f"{what} cannot be used in the function of the checkpoint {checks.shown(inside[1])}, "
                "because a replay does not call that function. Move it into the handler."
            )

    def refuse_past_a_wait(self) -> None:
        if self._suspension.awaited is not None:
            raise Suspended

    async def run(self, name: str, function: Callable[..., Any], call: Callable[[], Any], conn: object) -> Any:
        shape = encoding.returned_by(function)
        task = self._enter(name)
        try:
            if earlier := await self._look_up(name, "run"):
                if earlier.kept.state == "failed":
                    raise encoding.decode_error(name, earlier.kept.value)
                return self._give(name, earlier.kept, shape)
            if conn is not None:
                await self._calls.on(conn, partial(require_transaction, conn))
            await self._begin(task, name)
            return self._give(name, await self._run(task, name, function, call, shape, conn), shape)
        finally:
            self._suspension.leave()

    async def wait(self, entry: Entry, hint: Any, joined: Enqueueable | None = None) -> Any:
        name, shape = entry.name, encoding.shape_of(hint)
        task = self._enter(name)
        try:
            earlier = await self._look_up(name, entry.kind)
            if earlier and earlier.kept.state != "waiting" and not earlier.try_again:
                kept = earlier.kept
                if joined and earlier.number == self._number:
                    self._spans.waited("join", name, kept.state, kept.age)
            else:
                if earlier is None:
                    await self._begin(task, name)
                entry.secrets = encoding.paths_json(shape.secrets)
                starts = joined if earlier is None or earlier.try_again else None
                kept = await self._wait_for(task, entry, starts)
                self._spans.waited(entry.kind, name, kept.state, kept.age)
        finally:
            self._suspension.leave()
        if kept.state == "completed":
            return self._give(name, kept, shape)
        error = encoding.error_of_wait(entry, kept)
        if isinstance(error, CheckpointRefused):
            self._broken = error
        elif not kept.acted_on:
            self._failures[name] = _Failure(task, self._suspension.tree_with(task), error, None)
        raise error

    def _enter(self, name: str) -> Task:
        checks.key(name, "A checkpoint's name")
        self.refuse_inside("A checkpoint")
        task = self._suspension.enter()
        if name in self._names:
            raise InvalidInput(
                f"The checkpoint {checks.shown(name)} is used twice in one run. Give each its own name: "
                'in a loop, add an id or a number, as in f"mail-{user}".'
            )
        self._names.add(name)
        self._suspension.busy += 1
        return task

    async def _look_up(self, name: str, kind: Kind) -> Earlier | None:
        if self._earlier is None:
            async with self._one_at_a_time:
                if self._earlier is None:
                    self._earlier = earlier = await self._request(self._host.requests.read_checkpoints())
                    self._count, self._linger = len(earlier), len(earlier) * _LINGER
                    self._number = max((each.number for each in earlier.values()), default=0)
                    self._bytes = sum(len(each.kept.value or "") for each in earlier.values())
        found = self._earlier.get(name)
        if found and found.kind != kind:
            self._broken = InvalidInput(
                f"The checkpoint {checks.shown(name)} was kept by ctx.{found.kind}, so ctx.{kind} needs another name."
            )
            raise self._broken
        return found

    async def _begin(self, task: Task, name: str) -> None:
        """Before a new checkpoint does anything, the failures that may have led to it are made final."""
        if self._failures:
            async with self._one_at_a_time:
                seen = {key: it for key, it in self._failures.items() if it.may_lead_to(task)}
                if seen and self._may_go_on():
                    await self._act_on(seen)
        self._may_go_on()
        if self._count >= MOST_CHECKPOINTS or self._bytes > MOST_BYTES:
            most = f"{MOST_CHECKPOINTS:,} checkpoints" if self._count >= MOST_CHECKPOINTS else "64 MiB in checkpoints"
            self._broken = CheckpointRefused(
                f"The checkpoint {checks.shown(name)} was not begun, because the job has reached the limit of {most}. "
                "Go on in a new job, with ctx.follow_up."
            )
            raise self._broken
        self._count += 1
        self._number += 1

    def _may_go_on(self) -> bool:
        if self._suspension.closed or self._host.notice_stop():
            raise Suspended
        if self._broken:
            raise self._broken
        return True

    async def _act_on(self, seen: dict[str, _Failure]) -> None:
        runs = [failure.run for failure in seen.values() if failure.run]
        waits = [name for name, failure in seen.items() if failure.run is None]
        if not await self._request(self._host.requests.act_on(waits, runs)):
            self._suspension.start_over()
            return
        for name in seen:
            del self._failures[name]
        self._count += len(runs)

    async def _run(
        self, task: Task, name: str, function: Callable[..., Any], call: Callable[[], Any], shape: Shape, conn: object
    ) -> Kept:
        began, inside = monotonic(), _inside.set((self, name))
        with self._spans.running(name):
            try:
                if inspect.iscoroutinefunction(function):
                    result = await call()
                else:
                    keep = partial(self._keep_late, name, shape, began)
                    result = await self._calls.in_thread(call, keep if conn is None else None)
            except Exception as error:
                self._count -= 1
                if not isinstance(error, Snooze):
                    told = encoding.encode_error(error, self._host.masker)
                    failed = Entry(name, "run", told, ran_for=monotonic() - began)
                    self._failures[name] = _Failure(task, self._suspension.tree_with(task), error, failed)
                raise
            finally:
                _inside.reset(inside)
            try:
                return await self._keep(name, shape, conn, began, result)
            except asyncio.CancelledError:
                # The work is done, so it is kept all the same. A second write is harmless.
                if conn is None:
                    self._suspension.shielded(self._keep_late(name, shape, began, result))
                raise

    async def _keep_late(self, name: str, shape: Shape, began: float, result: object) -> None:
        with suppress(Exception):  # Nobody is left to tell. The function runs again, as after a crash.
            await self._keep(name, shape, None, began, result)

    async def _keep(self, name: str, shape: Shape, conn: object, began: float, result: object) -> Kept:
        try:
            value, secrets = encoding.encode(name, result, shape)
            entry = Entry(name, "run", value, secrets, monotonic() - began)
            if conn is None:
                await self._host.requests.write_checkpoint(entry)
            else:
                await self._calls.on(conn, partial(self._keep_in, conn, entry))
        except Exception as error:
            self._broken = error
            raise
        self._bytes += len(value)
        return Kept("completed", value, secrets)

    async def _keep_in(self, conn: object, entry: Entry) -> None:
        await require_transaction(conn)
        await self._host.keep_in(conn, self._number - 1, entry)

    async def _wait_for(self, task: Task, entry: Entry, starts: Enqueueable | None) -> Kept:
        requests = self._host.requests
        self._may_go_on()
        kept = await self._request(
            requests.start_join(entry.name, starts) if starts else requests.write_checkpoint(entry)
        )
        if kept.state == "waiting" and entry.kind == "sleep" and (left := kept.remaining or 0) <= self._linger:
            self._linger -= left
            await asyncio.sleep(left + _SHORTEST_LOOK)
            kept = await self._request(requests.write_checkpoint(entry))
        if kept.state == "waiting":
            with self._suspension.parked(task, entry.name):
                # It gets round only while other branches keep the job running.
                while kept.state == "waiting" and self._may_go_on():
                    await asyncio.sleep(min(kept.remaining or _LONGEST_LOOK, _LONGEST_LOOK) + _SHORTEST_LOOK)
                    kept = await self._request(requests.write_checkpoint(entry))
        self._bytes += len(kept.value or "")
        return kept

    async def _request(self, request: Awaitable[T]) -> T:
        try:
            return await request
        except Exception as error:
            self._broken = error
            raise

    def _give(self, name: str, kept: Kept, shape: Shape) -> Any:
        if kept.value:
            self._given.append((kept, shape))
        return encoding.decode(name, kept, shape)
