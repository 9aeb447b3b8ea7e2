"""Middleware and dependencies: context managers that are entered around each attempt, in order."""

import asyncio
import contextvars
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass
from types import TracebackType
from typing import Any, Protocol, TypeAlias

from jobyard.context import Context
from jobyard.errors import WorkNotRun
from jobyard.running import Running
from jobyard.values import checks
from jobyard.worker.returned import refuse_unawaited, refuse_unwaited, run_out, run_out_in_thread

Layer: TypeAlias = Callable[[Context[Any]], AbstractContextManager[Any] | AbstractAsyncContextManager[Any]]
"""A function of the context that returns a context manager, as `@contextmanager` and its async twin make."""


class Called(Running, Protocol):
    def note_return(self) -> None:
        """The handler has done all of its work, and only the layers are still to be left."""

    def note_error(self, error: BaseException) -> None:
        """The handler or a layer raised this, whatever the outer layers make of it."""


@dataclass(frozen=True)
class Layers:
    """The first middleware is outermost. The dependencies come last, so middleware sees their commit fail."""

    middleware: Sequence[Layer] = ()
    deps: Layer | None = None

    def __post_init__(self) -> None:
        checks.functions(self.middleware, "middleware")
        checks.functions(self.all(), "deps")

    def __bool__(self) -> bool:
        return bool(self.middleware or self.deps)

    async def around_async(self, running: Called, handler: Callable[..., Any], kwargs: dict[str, Any]) -> object:
        return await _Nesting(self, running, handler, kwargs).run_async(0)

    def around_sync(
        self, running: Called, handler: Callable[..., Any], kwargs: dict[str, Any], loop: asyncio.AbstractEventLoop
    ) -> object:
        """For the handler's own thread. An async layer is held open on `loop` meanwhile."""
        return _Nesting(self, running, handler, kwargs).run_sync(0, loop)

    def all(self) -> Sequence[Layer]:
        return (*self.middleware, self.deps) if self.deps else self.middleware


class _Nesting:
    """One call of a handler inside its layers. Each layer is one level of recursion.

    An ExitStack would tie an error to its own frames, and so keep them alive.
    """

    _called = False
    _not_run: BaseException | None = None
    """What kept the work from running. A layer may see it, but cannot make a success of it."""

    def __init__(self, layers: Layers, running: Called, handler: Callable[..., Any], kwargs: dict[str, Any]) -> None:
        self._layers, self._deps_depth = layers.all(), len(layers.middleware)
        self._running, self._handler, self._kwargs = running, handler, kwargs
        self._context: Context[Any] = Context(running)

    async def run_async(self, depth: int) -> object:
        try:
            if depth == len(self._layers):
                self._called = True
                result = await self._handler(self._context, **self._kwargs)
                if result is not None:
                    result = self._running.returned_value = await run_out(result)
                if self._running.to_wait_for:
                    await refuse_unawaited(self._running)
                self._running.note_return()
                return result
            manager = self._layers[depth](self._context)
            if isinstance(manager, AbstractAsyncContextManager):
                async with manager as value:
                    self._entered(depth, value)
                    return await self.run_async(depth + 1)
            else:
                with manager as value:
                    self._entered(depth, value)
                    return await self.run_async(depth + 1)
        except BaseException as error:
            self._note(error)
            raise
        if self._not_run is not None:
            raise self._not_run
        return None

    def run_sync(self, depth: int, loop: asyncio.AbstractEventLoop) -> object:
        try:
            if depth == len(self._layers):
                self._called = True
                result = self._handler(self._context, **self._kwargs)
                if result is not None:
                    result = self._running.returned_value = run_out_in_thread(result, self._running, loop)
                if self._running.to_wait_for:
                    refuse_unwaited(self._running)
                self._running.note_return()
                return result
            manager = self._layers[depth](self._context)
            with manager if isinstance(manager, AbstractContextManager) else _OnLoop(manager, loop) as value:
                self._entered(depth, value)
                return self.run_sync(depth + 1, loop)
        except BaseException as error:
            self._note(error)
            raise
        if self._not_run is not None:
            raise self._not_run
        return None

    def _entered(self, depth: int, value: object) -> None:
        if depth == self._deps_depth:
            self._running.deps = value

    def _note(self, error: BaseException) -> None:
        self._running.note_error(error)
        if not self._called or isinstance(error, WorkNotRun):
            self._not_run = error


class _OnLoop(AbstractContextManager[Any]):
    """An async context manager, seen from a thread. One task enters and leaves it, as many of them require."""

    def __init__(self, manager: AbstractAsyncContextManager[Any], loop: asyncio.AbstractEventLoop) -> None:
        self._manager = manager
        self._loop = loop
        self._entered: Future[tuple[Any, contextvars.Context]] = Future()
        self._leaving: Future[BaseException | None] = Future()
        self._left: Future[BaseException | None] = Future()

    def __enter__(self) -> Any:
        self._task = asyncio.run_coroutine_threadsafe(self._hold(), self._loop)
        value, variables = self._entered.result()
        for variable, setting in variables.items():
            variable.set(setting)
        return value

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> bool:
        self._leaving.set_result(error)
        escaped = self._left.result()
        if escaped is not None and escaped is not error:
            raise escaped
        return escaped is None

    async def _hold(self) -> None:
        escaped = None
        try:
            async with self._manager as value:
                self._entered.set_result((value, contextvars.copy_context()))
                if error := await asyncio.wrap_future(self._leaving):
                    raise error
        except BaseException as raised:
            escaped = raised
            if not self._entered.done():
                self._entered.set_exception(raised)
        self._left.set_result(escaped)
