"""The `Context` that a handler is given."""

import builtins
from collections.abc import Awaitable, Callable, Coroutine
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, Generic, ParamSpec, cast, overload
from uuid import UUID, uuid5

import msgspec
from typing_extensions import TypeVar

from jobyard.errors import InvalidInput
from jobyard.running import Running, must_be_waited
from jobyard.values import checks, storable
from jobyard.values.checkpoints import Entry, Kind
from jobyard.values.enqueueable import Enqueueable
from jobyard.values.stored_options import StoredOptions, read_options

Deps = TypeVar("Deps", default=None, covariant=True)
T = TypeVar("T")
P = ParamSpec("P")
_LONGEST_PROGRESS_MESSAGE = 500


class Context(Generic[Deps]):
    """One attempt at one job. A sync handler can use all of it, with `wait` for the async methods."""

    __slots__ = ("_own_result", "_running")

    def __init__(self, running: Running) -> None:
        self._running = running

    @property
    def job_id(self) -> UUID:
        """The same in every attempt, which makes it a good idempotency key."""
        return UUID(bytes=self._running.row["id"].bytes)

    @property
    def type(self) -> str:
        """The job type's name, as it was stored."""
        return str(self._running.row["type"])

    @property
    def queue(self) -> str:
        """The queue that the job was claimed from."""
        return self._running.queue

    @property
    def group(self) -> str | None:
        """The key of the job's group, if it has one."""
        group: str | None = self._running.row["group_key"]
        return group

    @property
    def tenant(self) -> str | None:
        """Whom the job is for, if it names anybody. Follow-ups inherit it."""
        tenant: str | None = self._running.row["tenant"]
        return tenant

    @property
    def tags(self) -> tuple[str, ...]:
        """The job's tags. Follow-ups inherit them. A job that you enqueue through a client has only what you give."""
        return tuple(self._running.row["tags"] or ())

    @property
    def attempt(self) -> int:
        """Counted from 1."""
        return int(self._running.row["attempt"])

    @property
    def max_attempts(self) -> int:
        """How many attempts the job may have in all."""
        return self._running.max_attempts

    @property
    def run_at(self) -> datetime:
        """When this attempt was due."""
        due: datetime = self._running.row["run_at"]
        return due

    @property
    def schedule(self) -> str | None:
        """The name of the schedule that made the job, if one did."""
        name: str | None = self._running.row["schedule"]
        return name

    @property
    def intended_at(self) -> datetime | None:
        """For a schedule's job, the tick that it is for, in UTC. It is the same however late the attempt."""
        tick = self._options.get("intended_at")
        return datetime.fromisoformat(tick).astimezone(UTC) if tick else None

    @property
    def workflow_id(self) -> UUID | None:
        """The workflow that the job is a step of, if any."""
        found = self._running.row["workflow_id"]
        return UUID(bytes=found.bytes) if found else None

    @property
    def meta(self) -> dict[str, Any]:
        """A copy of the `meta` that the job was enqueued with."""
        return msgspec.json.decode(self._running.row["meta"] or "{}", type=dict[str, Any])

    @property
    def args(self) -> dict[str, Any]:
        """The arguments by name, as the handler gets them, defaults included. It is a copy, and is not masked."""
        arguments = self._running.arguments
        return arguments.defaults | arguments.decode(self._running.row["args"])

    @property
    def result(self) -> Any:
        """For middleware, after its `yield`: what the handler returned, or gave to `complete_in`. Until then, None."""
        return getattr(self, "_own_result", self._running.returned_value)

    @property
    def deps(self) -> Deps:
        """What the worker's `deps` gave for this attempt. Middleware is entered before there is any."""
        return cast(Deps, self._running.deps)

    @property
    def cancelled(self) -> bool:
        """Whether the handler should stop: for a cancel, a timeout, a shutdown or a lost lease.

        Async handlers also get `asyncio.CancelledError`. A thread cannot be interrupted, so a long sync
        handler checks this between steps. Once it has read True, returning means "I stopped early".
        """
        return self._running.notice_stop()

    def on_cancel(self, hook: Callable[[], object]) -> None:
        """Call `hook` as soon as the handler should stop, to kill a subprocess, say. It may be async.

        Once a hook has been called, returning means "I stopped early".
        """
        self._running.on_stop(hook)

    def progress(self, fraction: float, message: str | None = None) -> None:
        """Say how far the attempt has got, from 0 to 1. It returns at once, so call it as often as you like."""
        if not isinstance(fraction, int | float) or not 0 <= fraction <= 1:
            raise InvalidInput(f"Progress must be a number from 0 to 1, not {checks.shown(fraction)}.")
        text = None
        if message is not None:  # Masked before it is cut, so that no half of a secret is left.
            masked = self._running.masker.text(str(message)[: 10 * _LONGEST_PROGRESS_MESSAGE])
            text = storable.escape(masked[:_LONGEST_PROGRESS_MESSAGE])
        self._running.report(msgspec.json.encode({"fraction": float(fraction), "message": text}).decode())

    @property
    def saved(self) -> Any:
        """What this attempt or an earlier one last passed to `save`, as plain JSON data, or None."""
        return msgspec.json.decode(self._running.saved or "null")

    async def save(self, state: object) -> None:
        """Keep up to 1 MiB for the next attempt. It is committed when this returns. Raises `LeaseLost`."""
        text = storable.to_json(storable.to_plain(state, "The state"), "The state").decode()
        await self._running.requests.save(text)
        self._running.saved = text

    async def parent_results(self) -> list[Any]:
        """The results of what came straight before this step of a workflow, in the order they were listed.

        After a job there is one. After a parallel step or in a batch's callback there is one for each
        member, None if it did not complete.
        """
        return msgspec.json.decode(await self._running.parent_results(), type=list[Any])

    def follow_up(self, item: Enqueueable) -> None:
        """Enqueue a call or a workflow in the transaction that completes this job: once, or not at all.

        A call that names no `tenant` gets this job's, and the same goes for `tags`.
        """
        if replay := self._running.replay:
            replay.refuse_inside("follow_up")
        self._running.follow_up(item)

    def complete_in(self, conn: object, result: object = None) -> Coroutine[Any, Any, None]:
        """Complete the job inside your own open transaction on jobyard's database, as its last statement.

        Your writes, the completion and any follow-ups then commit together, exactly once. If the job has
        gone to another worker this raises `LeaseLost`, which rolls your transaction back.
        Await it, or in a sync handler pass it to `wait`. A sync connection is used in the calling thread.
        """
        if replay := self._running.replay:
            replay.refuse_past_a_wait()
        stored, self._own_result = storable.result_json(result), result
        return self._running.complete_in(conn, stored)

    def mark_done(self, *items: object) -> None:
        """Leave these items of an appended list out of any later attempt. It is saved when this one ends."""
        if "items" not in self._options:
            raise InvalidInput("mark_done applies only to a job enqueued with Unique(on_conflict='append').")
        self._running.mark_done([storable.spelling(item) for item in items])

    @overload
    async def run(self, name: str, function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> T: ...
    @overload
    async def run(self, name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T: ...
    @must_be_waited
    async def run(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a function, sync or async, and keep its result as the checkpoint `name`, which a replay returns.

        The result passes through JSON and is decoded by the function's return annotation, in the first run too.
        A worker can die between the call and the checkpoint, so give the function `idempotency_key(name)`.
        If it raises, a retry calls it again, unless the handler went on to another checkpoint: then the error replays.
        """
        return await self._running.checkpoints().run(name, function, _call(function, args, kwargs), None)

    @overload
    async def run_in(
        self, conn: object, name: str, function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> T: ...
    @overload
    async def run_in(
        self, conn: object, name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T: ...
    @must_be_waited
    async def run_in(self, conn: object, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Like `run`, inside your own open transaction on jobyard's database, as its last statement.

        The function's writes and the checkpoint then commit together, exactly once. If the job has gone to another
        worker this raises `LeaseLost`, which rolls your transaction back.
        """
        if conn is None:
            raise InvalidInput("run_in needs the connection that holds your transaction, not None.")
        return await self._running.checkpoints().run(name, function, _call(function, args, kwargs), conn)

    def idempotency_key(self, name: str) -> str:
        """A UUID for the checkpoint `name` of this job. It is the same in every run, and differs for any other."""
        return str(uuid5(self.job_id, checks.key(name, "A checkpoint's name")))

    @must_be_waited
    async def sleep(self, name: str, length: timedelta | datetime, /) -> None:
        """Wait, with no slot, for a time that counts from when the job first gets here, or until an instant."""
        await self._running.checkpoints().wait(_wait(name, "sleep", length, "A sleep"), Any)

    @overload
    async def receive(
        self, name: str, *, timeout: timedelta | datetime | None = None, message: str | None = None
    ) -> Any: ...
    @overload
    async def receive(
        self,
        name: str,
        *,
        timeout: timedelta | datetime | None = None,
        message: str | None = None,
        type: builtins.type[T],
    ) -> T: ...
    @must_be_waited
    async def receive(
        self, name: str, *, timeout: timedelta | datetime | None = None, message: str | None = None, type: Any = Any
    ) -> Any:
        """Wait for a message from `Client.send`, and return its data, decoded to `type`. Raises `TimeoutError`.

        It takes the oldest message that is named `message`, or else `name`, and that no other checkpoint has taken.
        """
        entry = Entry(name, "receive") if timeout is None else _wait(name, "receive", timeout, "timeout")
        entry.message = name if message is None else checks.key(message, "A message's name")
        return await self._running.checkpoints().wait(entry, type)

    @overload
    async def join(self, name: str, item: Enqueueable, /) -> Any: ...
    @overload
    async def join(self, name: str, item: Enqueueable, /, *, type: builtins.type[T]) -> T: ...
    @must_be_waited
    async def join(self, name: str, item: Enqueueable, /, *, type: Any = Any) -> Any:
        """Enqueue a call or a workflow, exactly once, wait for it, and return its result, decoded to `type`.

        Raises `JobFailed` if it fails for good or is cancelled. Cancelling this job cancels it.
        """
        if not isinstance(item, Enqueueable):
            raise InvalidInput(f"join takes a call or a workflow, not {checks.shown(item)}. Use bind, or parallel.")
        return await self._running.checkpoints().wait(Entry(name, "join"), type, item)

    def wait(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """In a sync handler, run a coroutine on the worker's event loop: `ctx.wait(ctx.save(state))`."""
        return self._running.wait(coroutine)

    @property
    def _options(self) -> StoredOptions:
        return read_options(self._running.row["options"])

    def __repr__(self) -> str:
        return f"<Context {self.type} {self.job_id} attempt {self.attempt}>"


def _call(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[[], Any]:
    if not callable(function):
        raise InvalidInput(
            f"A checkpoint needs a function, not a {type(function).__name__}. "
            'Do not call it yourself: write ctx.run("charge", charge, order).'
        )
    return partial(function, *args, **kwargs)


def _wait(name: str, kind: Kind, length: timedelta | datetime, what: str) -> Entry:
    if isinstance(length, datetime):
        return Entry(name, kind, until=checks.instant(length, what))
    # What is left until a deadline is negative by the time of a replay.
    left = max(length, timedelta(0)) if isinstance(length, timedelta) else length
    return Entry(name, kind, seconds=checks.duration(left, what).total_seconds())
