"""Branches: the tasks that a handler is waiting for, under `gather`, a task group, `asyncio.wait` or a plain `await`.

asyncio has no public way to ask before Python 3.14, so this reads its private names. Should one of them go, a job
is suspended a few seconds late, and a checkpoint makes the failure of a branch beside it final.
"""

import asyncio
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from jobyard.worker.stacks import frames_of

Task: TypeAlias = "asyncio.Task[Any]"
Parents: TypeAlias = "dict[Task, list[Task]]"
"""For each task, those that wait for it."""

_HOLDERS = {"TaskGroup": "self", "_wait": "fs", "wait_for": "fut"}
"""For a class or a function of asyncio, the local that holds its tasks. A task group's methods differ by version."""


def branches(roots: Iterable[Task]) -> Parents:
    """The unfinished tasks among these, and all that they wait for."""
    parents: Parents = {root: [] for root in roots if not root.done()}
    unread = list(parents)
    while unread:
        task = unread.pop()
        for child in _leaves(_awaited_by(task)):
            if isinstance(child, asyncio.Task) and not child.done():
                if child not in parents:
                    unread.append(child)
                parents.setdefault(child, []).append(task)
    return parents


def only_waits_for_tasks(task: Task) -> bool:
    awaited = [each for each in _leaves(_awaited_by(task)) if not each.done()]
    return bool(awaited) and all(isinstance(each, asyncio.Task) for each in awaited)


def beside(task: Task, other: Task, parents: Parents) -> bool:
    """Whether `other` is known to be in another branch than `task`, and so is not told how that ends."""
    if task not in parents or other not in parents:
        return False
    told, latest = {task}, {task}
    while latest := {parent for each in latest for parent in parents[each]} - told:
        told |= latest
    return other not in told


def _awaited_by(task: Task) -> "Iterable[asyncio.Future[Any]]":
    waiter = getattr(task, "_fut_waiter", None)
    if waiter is None or waiter.done():
        return ()
    *_, frame = None, *frames_of(task.get_coro())
    name = frame and _HOLDERS.get(frame.f_code.co_qualname.partition(".")[0])
    if frame and name and frame.f_globals.get("__package__") == "asyncio":
        held = frame.f_locals.get(name)
        return [held] if asyncio.isfuture(held) else list(getattr(held, "_tasks", held) or ())
    return (waiter,)


def _leaves(futures: "Iterable[asyncio.Future[Any]]") -> "Iterator[asyncio.Future[Any]]":
    for future in futures:
        gathered = getattr(future, "_children", None)
        yield from (future,) if gathered is None else _leaves(gathered)
