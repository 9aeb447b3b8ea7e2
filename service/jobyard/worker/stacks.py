"""Stacks of running handlers. They are read from any thread, and hold only files, lines and names: never a value."""

import asyncio
import contextvars
import gc
import linecache
import re
import sys
import sysconfig
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PurePath
from types import AsyncGeneratorType, CoroutineType, FrameType, GeneratorType
from typing import Any, NamedTuple

from jobyard.telemetry.logs import current_job
from jobyard.values import storable

_OURS = f"{Path(__file__).parent.parent}/"
_STANDARD = f"{sysconfig.get_path('stdlib')}/"
_STARTS_THREADS = (threading.__file__, f"{_STANDARD}concurrent/futures/")
_CALLS_HANDLERS = str(Path(__file__).with_name("layers.py"))
_DUMPED_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)
_MOST_PARTS = 8
_MOST_FRAMES = 60
_SUSPENDED: dict[type, tuple[str, str]] = {
    CoroutineType: ("cr_frame", "cr_await"),
    AsyncGeneratorType: ("ag_frame", "ag_await"),
    GeneratorType: ("gi_frame", "gi_yieldfrom"),
}
_BLOCKING, _WAITING, _IN_THREAD = "Running on the event loop", "Waiting in its task", "Running in a thread"
_IN_OTHER_TASK = "Waiting in a task that it started"


class Frame(NamedTuple):
    file: str
    line: int
    function: str


@dataclass(frozen=True)
class Stack:
    parts: Sequence[tuple[str, Sequence[Frame]]]
    """A title and the frames, outermost first, of each task and thread. The one that says most comes first."""

    @property
    def only_waits(self) -> bool:
        """Then cancelling the handler gives a traceback that says as much."""
        return all(title == _WAITING for title, _ in self.parts)

    @property
    def place(self) -> str | None:
        """The innermost line of the application's own code."""
        frames = self.parts[0][1] if self.parts else ()
        packages = [_package(frame.file) for frame in frames]
        # An application may be installed among its libraries. The first frame is the handler's.
        own = {"", next(filter(lambda package: package is not None, packages), "")}
        ours = [frame for frame, package in zip(frames, packages, strict=True) if package in own] or frames
        if not ours:
            return None
        file, line, function = ours[-1]
        return storable.escape(f"{PurePath(file).name[:100]}:{line} in {function[:100]}")

    def text(self) -> str:
        """In the style of a traceback. It quotes source code, so mask it."""
        lines: list[str] = []
        for title, frames in self.parts[:_MOST_PARTS]:
            lines += [""] * bool(lines) + [f"{title} (most recent call last):"]
            if len(frames) > _MOST_FRAMES:
                lines.append(f"  [{len(frames) - _MOST_FRAMES:,} earlier calls are left out]")
            for file, line, function in frames[-_MOST_FRAMES:]:
                lines.append(f'  File "{file}", line {line}, in {function}')
                if source := linecache.getline(file, line).strip():
                    lines.append(f"    {source}")
        if more := self.parts[_MOST_PARTS:]:
            lines += "", f"[{len(more):,} more are left out]"
        return "\n".join(lines) + "\n"


def take_stack(
    task: "asyncio.Task[Any] | None", threads: Iterable[int], loop_thread: int, *, every_task: bool = False
) -> Stack:
    """Of an attempt's task and threads. `every_task` adds the tasks that it started, at the cost of a search."""
    if task is None:
        return Stack(())
    loop, owner, tops = task.get_loop(), job_of(task), sys._current_frames()
    current = asyncio.current_task(loop)
    parts = []
    if current is not None and owner is not None and job_of(current) is owner:
        # Below the task's first frame lies whatever runs the loop. If that frame is not there, the task has moved on.
        first, running = next(frames_of(current.get_coro()), None), list(_calls(tops.get(loop_thread)))
        if first in running:
            parts.append((_BLOCKING, running[running.index(first) :]))
    blocking = current if parts else None
    if task is not blocking:
        parts.append((_WAITING, list(frames_of(task.get_coro()))))
    parts += ((_IN_THREAD, _calls(tops.get(thread))) for thread in list(threads))
    for other in asyncio.all_tasks(loop) - {task, blocking} if every_task and owner is not None else ():
        if job_of(other) is owner:
            parts.append((_IN_OTHER_TASK, list(frames_of(other.get_coro()))))
    return Stack([(title, plain) for title, frames in parts if (plain := _from_the_handler(frames))])


def stack_in_dump(dump: str) -> Stack:
    """The handler's frames in what `faulthandler` wrote. That has a block for each thread, innermost frame first."""
    for block in dump.split("\n\n"):
        frames = [Frame(file, int(line), function) for file, line, function in _DUMPED_FRAME.findall(block)]
        inside = list(takewhile(lambda frame: frame.file != _CALLS_HANDLERS, frames))
        if inside and inside != frames:
            return Stack([(_IN_THREAD, inside[::-1])])
    return Stack(())


def place_of_thread(thread: int) -> str | None:
    return Stack([("", _from_the_handler(_calls(sys._current_frames().get(thread))))]).place


def job_of(task: "asyncio.Task[Any]") -> object | None:
    """The attempt whose task this is, or whose handler started it."""
    # Before Python 3.12 a task has no `get_context`.
    contexts = (each for each in gc.get_referents(task) if isinstance(each, contextvars.Context))
    return next((context.get(current_job) for context in contexts), None)


def _calls(top: FrameType | None) -> list[FrameType]:
    frames = []
    while top is not None:
        frames.append(top)
        top = top.f_back
    return frames[::-1]


def frames_of(awaited: object) -> Iterator[FrameType]:
    """A suspended coroutine's frames have no `f_back`. Each knows only what it awaits."""
    while awaited is not None:
        if names := _SUSPENDED.get(type(awaited)):
            frame, awaited = (getattr(awaited, name) for name in names)
            if frame is not None:
                yield frame
        elif isinstance(awaited, asyncio.Future):
            return
        else:  # What `async for` and `async with` await does not name its generator.
            awaited = next((each for each in gc.get_referents(awaited) if type(each) in _SUSPENDED), None)


def _from_the_handler(frames: Iterable[FrameType]) -> list[Frame]:
    """Without those that led to it. Nothing is left of a task in which only jobyard waits, as for a thread."""
    plain = [Frame(frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name) for frame in frames]
    if plain and plain[0].file.startswith(_OURS) and all(_package(frame.file) is None for frame in plain):
        return []
    first = next((n for n, frame in enumerate(plain) if not frame.file.startswith((_OURS, *_STARTS_THREADS))), None)
    return [] if first is None else plain[first:]


def _package(file: str) -> str | None:
    """The installed package that has the file, or "". None for jobyard and for Python's own library."""
    if file.startswith(_OURS):
        return None
    if "-packages/" in file:
        return file.rpartition("-packages/")[2].partition("/")[0]
    return None if file.startswith((_STANDARD, "<frozen ")) else ""
