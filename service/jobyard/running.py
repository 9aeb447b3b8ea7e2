"""Protocols for what stands behind a `Context`: a worker, its child process, or a `Trial`."""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from functools import wraps
from typing import Any, Protocol, TypeVar, cast

from jobyard.security.masking import Masker
from jobyard.values.arguments import Arguments
from jobyard.values.checkpoints import Earlier, Entry, Kept
from jobyard.values.enqueueable import Enqueueable

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., Any])


class Requests(Protocol):
    """What a context asks of the database, through the worker. What is stored comes and goes as JSON text.

    A child process forwards these by name, so each is async, takes its arguments by position, and takes and
    returns only values that pickle without the user's code.
    """

    async def save(self, state: str, /) -> None: ...
    async def parent_results(self) -> tuple[str, str | None]: ...
    async def read_checkpoints(self) -> dict[str, Earlier]: ...

    async def write_checkpoint(self, entry: Entry, /) -> Kept:
        """Keep a run. Or begin a sleep or a receive, unless it has begun, and end it if it can. A join is only read."""

    async def start_join(self, name: str, item: Enqueueable, /) -> Kept:
        """Make its jobs, or retry those that failed. A child packs the item, as it does a follow-up."""

    async def act_on(self, waits: Sequence[str], runs: Sequence[Entry], /) -> bool:
        """Make these timeouts, failed joins and errors of runs final. False means that a join has been retried."""


class Checkpoints(Protocol):
    """One run of the handler against its job's checkpoints."""

    async def run(self, name: str, function: Callable[..., Any], call: Callable[[], Any], conn: object) -> Any: ...
    async def wait(self, entry: Entry, hint: Any, joined: Enqueueable | None = None) -> Any: ...
    def refuse_inside(self, what: str) -> None: ...
    def refuse_past_a_wait(self) -> None: ...


class Running(Protocol):
    """The worker's side of a context. What is stored comes and goes as JSON text."""

    row: Mapping[str, Any]
    deps: Any
    returned_value: Any
    to_wait_for: "list[Coroutine[Any, Any, Any]] | tuple[()]"
    """The checkpoints that the handler has called."""

    @property
    def replay(self) -> Checkpoints | None:
        """None until the handler has reached a checkpoint."""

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
    def checkpoints(self) -> Checkpoints: ...
    async def parent_results(self) -> str: ...
    def notice_stop(self) -> bool: ...
    def on_stop(self, hook: Callable[[], object]) -> None: ...
    def mark_done(self, items: list[bytes]) -> None: ...
    def report(self, progress: str) -> None: ...
    def follow_up(self, item: Enqueueable) -> None: ...
    def wait(self, coroutine: Coroutine[Any, Any, T]) -> T: ...
    def complete_in(self, conn: object, result: str | None) -> Coroutine[Any, Any, None]: ...


def must_be_waited(method: Method) -> Method:
    """For a method of `Context`: it notes each call, so that a job does not complete past one that never ran."""

    @wraps(method)
    def noted(ctx: Any, /, *args: Any, **kwargs: Any) -> Any:
        coroutine = method(ctx, *args, **kwargs)
        if not ctx._running.to_wait_for:
            ctx._running.to_wait_for = []
        ctx._running.to_wait_for.append(coroutine)
        return coroutine

    return cast(Method, noted)
