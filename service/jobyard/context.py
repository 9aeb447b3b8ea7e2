"""The `Context` that a handler is given."""

from collections.abc import Callable, Coroutine, Mapping
from datetime import UTC, datetime
from typing import Any, Generic, Protocol, cast
from uuid import UUID

import msgspec
from typing_extensions import TypeVar

from jobyard.errors import InvalidInput
from jobyard.security.masking import Masker
from jobyard.values import checks, storable
from jobyard.values.arguments import Arguments
from jobyard.values.enqueueable import Enqueueable
from jobyard.values.stored_options import StoredOptions, read_options

Deps = TypeVar("Deps", default=None, covariant=True)
T = TypeVar("T")
_LONGEST_PROGRESS_MESSAGE = 500


class Requests(Protocol):
    """What a context asks of the database, through the worker. What is stored comes and goes as JSON text.

    A child process forwards these by name, so each is async, takes its arguments by position, and takes and
    returns only values that pickle without the user's code.
    """

    async def save(self, state: str, /) -> None: ...
    async def parent_results(self) -> tuple[str, str | None]: ...


class Running(Protocol):
    """The worker's side of a context. What is stored comes and goes as JSON text."""

    row: Mapping[str, Any]
    deps: Any
    returned_value: Any

    @property
    def arguments(self) -> Arguments: ...
    @property
    def queue(self) -> str: ...
    @property
    def max_attempts(self) -> int: ...
    @property
    def requests(self) -> Requests: ...
    @property
    def saved(self) -> str | None: ...
    @saved.setter
    def saved(self, state: str) -> None: ...
    @property
    def masker(self) -> Masker: ...
    async def parent_results(self) -> str: ...
    def notice_stop(self) -> bool: ...
    def on_stop(self, hook: Callable[[], object]) -> None: ...
    def mark_done(self, items: list[bytes]) -> None: ...
    def report(self, progress: str) -> None: ...
    def follow_up(self, item: Enqueueable) -> None: ...
    def wait(self, coroutine: Coroutine[Any, Any, T]) -> T: ...
    def complete_in(self, conn: object, result: str | None) -> Coroutine[Any, Any, None]: ...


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
        self._running.follow_up(item)

    def complete_in(self, conn: object, result: object = None) -> Coroutine[Any, Any, None]:
        """Complete the job inside your own open transaction on jobyard's database, as its last statement.

        Your writes, the completion and any follow-ups then commit together, exactly once. If the job has
        gone to another worker this raises `LeaseLost`, which rolls your transaction back.
        Await it, or in a sync handler pass it to `wait`. A sync connection is used in the calling thread.
        """
        stored, self._own_result = storable.result_json(result), result
        return self._running.complete_in(conn, stored)

    def mark_done(self, *items: object) -> None:
        """Leave these items of an appended list out of any later attempt. It is saved when this one ends."""
        if "items" not in self._options:
            raise InvalidInput("mark_done applies only to a job enqueued with Unique(on_conflict='append').")
        self._running.mark_done([storable.spelling(item) for item in items])

    def wait(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """In a sync handler, run a coroutine on the worker's event loop: `ctx.wait(ctx.save(state))`."""
        return self._running.wait(coroutine)

    @property
    def _options(self) -> StoredOptions:
        return read_options(self._running.row["options"])

    def __repr__(self) -> str:
        return f"<Context {self.type} {self.job_id} attempt {self.attempt}>"
