"""Checks on what a handler returned. Work that it hands back is run to its end, or else fails the job."""

import asyncio
import concurrent.futures
import inspect
from collections import deque
from collections.abc import ItemsView, ValuesView
from contextlib import AsyncContextDecorator, ContextDecorator, suppress
from functools import partial
from types import AsyncGeneratorType, CoroutineType, FunctionType, GeneratorType, MethodType, SimpleNamespace
from typing import Any

import msgspec

from jobyard.errors import WorkNotRun
from jobyard.job import Job
from jobyard.running import Running

_SCALARS = frozenset({str, int, float, bool})


async def run_out(result: object) -> object:
    """Await for as long as there is something to await, and return the data at the end. Raises `WorkNotRun`."""
    while _must_wait(result):
        waited = asyncio.wrap_future(result) if isinstance(result, concurrent.futures.Future) else result
        result = await waited  # type: ignore[misc]
        if result is waited:  # Connection pools, and some ORMs' rows, give themselves each time.
            break
    _refuse_work_in(result)
    return result


def run_out_in_thread(result: object, running: Running, loop: asyncio.AbstractEventLoop) -> object:
    """The same, for a sync handler. It may be an async function under a plain decorator."""
    while isinstance(result, concurrent.futures.Future):
        result = result.result()  # A stop does not end this wait, because it would not end the other thread.
    if not _must_wait(result):
        _refuse_work_in(result)
        return result

    async def cancellable() -> object:
        task = asyncio.ensure_future(run_out(result))
        running.on_stop(lambda: loop.call_soon_threadsafe(task.cancel))
        return await task

    return running.wait(cancellable())


async def refuse_unawaited(running: Running) -> None:
    """Call it when an async handler has returned. Raises `WorkNotRun`."""
    if _unstarted(running):
        await asyncio.sleep(0)  # One that belongs to a task starts now, or is cancelled.
    refuse_unwaited(running, "Write await {}.")


def refuse_unwaited(running: Running, remedy: str = "In a sync handler, write ctx.wait({}).") -> None:
    """The same for a sync one."""
    unwaited, running.to_wait_for = _unstarted(running), ()
    for each in unwaited:
        each.close()  # or Python would warn of each
    if unwaited:
        call = f"ctx.{unwaited[0].__name__}(...)"
        raise WorkNotRun(f"The handler went past {call}, which never ran. {remedy.format(call)}")


def _unstarted(running: Running) -> list[Any]:
    return [each for each in running.to_wait_for if inspect.getcoroutinestate(each) == inspect.CORO_CREATED]


def _must_wait(value: object) -> bool:
    if type(value) in _SCALARS:
        return False
    if isinstance(value, CoroutineType):
        return value.cr_frame is not None
    return inspect.isawaitable(value) or isinstance(value, concurrent.futures.Future)


def _refuse_work_in(result: object) -> None:
    if isinstance(result, FunctionType | MethodType | partial):
        raise WorkNotRun(
            "The handler returned a function, which nobody calls. Call it, or check the handler's decorators."
        )
    if isinstance(result, BaseException):
        raise WorkNotRun(f"The handler returned the exception {type(result).__name__}. Raise it instead.")
    # The encoder is the quickest way through a result: it asks only about what is not plain data.
    # Whether the result can be stored is decided later, and is no reason to fail the job.
    strangers: list[object] = []

    def look_into(value: object) -> object:
        strangers.append(value)
        if isinstance(value, deque | ValuesView | ItemsView):
            return list(value)
        return vars(value) if isinstance(value, SimpleNamespace) else None

    with suppress(Exception):
        msgspec.json.encode(result, enc_hook=look_into)
    if problem := next(filter(None, map(_work_in, strangers)), None):
        for each in strangers:
            if isinstance(each, CoroutineType) and inspect.getcoroutinestate(each) == inspect.CORO_CREATED:
                each.close()  # or Python would warn of each
        raise WorkNotRun(f"The handler returned {problem}")


def _work_in(value: object) -> str | None:
    """Only kinds that always put work off. A response, a cursor or a file is left over from work that was done."""
    match value:
        case CoroutineType() if value.cr_frame:
            return "a coroutine inside its result, where nobody awaits it. Await it, as with asyncio.gather."
        case asyncio.Future() | concurrent.futures.Future() if not value.done():
            return "an unfinished task or future inside its result. Wait for it first."
        case GeneratorType(gi_frame=frame) | AsyncGeneratorType(ag_frame=frame) if frame:
            return "a generator, whose body has not run. A handler must not yield: use a loop, or return a list."
        case ContextDecorator() | AsyncContextDecorator() if _work_in(getattr(value, "gen", None)):
            return "a context manager, whose body has not run. Enter it, using `with`."
        case Job():  # The encoder finds it in each call, and so in each workflow.
            return "a call or a workflow, which does not enqueue it. Pass it to ctx.follow_up instead."
    if isinstance(value, map | filter | zip | enumerate) or type(value).__module__ == "itertools":
        return f"a lazy {type(value).__name__} object, whose items have not been worked out. Put list() around it."
    return None
