"""Replay check: a handler is stopped before each new checkpoint, and what it has done so far is replayed and compared.

Runs come in pairs. A *live* one goes one checkpoint further than the last. Its *echo* gets the same checkpoints and
calls no function, so it must do nothing, and end where the live one did.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple
from uuid import uuid4

from jobyard.running import Checkpoints
from jobyard.security.masking import Masker
from jobyard.testing import effects
from jobyard.testing.checkpoints import PAUSE, Memory
from jobyard.values import checks, storable
from jobyard.values.checkpoints import Entry
from jobyard.values.enqueueable import Enqueueable
from jobyard.worker.checkpoints.replay import Replay
from jobyard.workflow import Step, calls_in

_ADVICE = "Put every effect, and everything that may differ between runs, inside ctx.run."


class UnsafeReplay(AssertionError):
    """A handler repeated an effect, or took another path, when it was replayed."""


class _Given(NamedTuple):
    """An argument of a checkpoint, and what it held then."""

    value: object
    plain: object


@dataclass
class Course:
    """The course of one run."""

    passable: frozenset[str]
    """The run is stopped before any other checkpoint."""
    echo_of: "Course | None" = None
    watch: Callable[[], object] | None = None
    reached: dict[str, dict[str, _Given]] = field(default_factory=dict)
    stopped_at: list[str] = field(default_factory=list)
    effects: list[str] = field(default_factory=list)
    comparable: bool = True
    """An echo is not if it met a function that raised and left no checkpoint."""
    ending: object = None

    def echo(self) -> "Course":
        return Course(self.passable, self, self.watch)

    def further(self) -> "Course":
        return Course(self.passable.union(self.reached), None, self.watch)

    @contextmanager
    def observed(self) -> Iterator[None]:
        """Around the handler alone, because its layers are meant to run again."""
        if self.echo_of is None:
            yield
            return
        watch = self.watch or (lambda: None)
        before = copy.deepcopy(watch())
        try:
            with effects.noting(self.effects):
                yield
        finally:
            if (after := watch()) != before:
                self.effects.append(f"changed what is watched from {checks.shown(before)} to {checks.shown(after)}")

    def fault(self, error: BaseException | None) -> str | None:
        """How this echo differs from its live run."""
        live = self.echo_of
        assert live is not None
        if self.effects:
            return f"did something again, outside any checkpoint: it {self.effects[0]}"
        if not self.comparable:
            return None
        if error is not None:
            return f"raised {error!r}, which it had not before"
        if self.reached.keys() != live.reached.keys():
            new, missed = ([n for n in a.reached if n not in b.reached] for a, b in ((self, live), (live, self)))
            return f"took another path: it reached {_names(new)} in place of {_names(missed)}"
        for name, arguments in self.reached.items():
            for label, now in arguments.items():
                then = live.reached[name].get(label, _Given(None, None))
                # One object may well have been changed by the function, as a fake service is.
                if now.value is not then.value and now.plain != then.plain:
                    return f"changed {label} of {name!r} from {checks.shown(then.plain)} to {checks.shown(now.plain)}"
        if self.ending != live.ending:
            return f"ended with {checks.shown(self.ending)} in place of {checks.shown(live.ending)}"
        return None

    def strayed_from(self, stored: Memory) -> str | None:
        """How this run differs from those that made a stored job's checkpoints."""
        if new := [name for name in self.reached if name not in stored]:
            return f"took another path: it reached {_names(new)}, which the job has not kept"
        missed = [each.name for each in stored.listed() if each.name not in self.reached]
        return f"took another path: it left out {_names(missed)}" if missed and not self.stopped_at else None

    def unsafe(self, job_type: str, fault: str, masker: Masker) -> UnsafeReplay:
        live = self.echo_of or self
        passed = [name for name in live.reached if name not in live.stopped_at]
        where = f"after the checkpoint {passed[-1]!r}" if passed else "before its first checkpoint"
        return UnsafeReplay(masker.text(f"{job_type} is not safe to replay. Replayed {where}, it {fault}. {_ADVICE}"))


class Observed(Checkpoints):
    """The worker's replay. With a course, it notes each checkpoint and suspends the handler before a new one."""

    def __init__(self, replay: Replay, memory: Memory, course: Course | None) -> None:
        self.inner = replay
        self._memory, self._course = memory, course

    async def run(self, name: str, function: Callable[..., Any], call: Callable[[], Any], conn: object) -> Any:
        if self._course:
            assert isinstance(call, partial)
            given = {f"argument {place}": value for place, value in enumerate(call.args, 1)}
            given |= {f"argument {key}": value for key, value in call.keywords.items()}
            await self._reach(self._course, name, given, calls=name not in self._memory)
        return await self.inner.run(name, function, call, None)  # Nothing is run on a connection.

    async def wait(self, entry: Entry, hint: Any, joined: Enqueueable | None = None) -> Any:
        if self._course:
            given = {"the message": entry.message, "the jobs": isinstance(joined, Step) and described(joined)}
            await self._reach(self._course, entry.name, given, calls=False)
        return await self.inner.wait(entry, hint, joined)

    def refuse_inside(self, what: str) -> None:
        self.inner.refuse_inside(what)

    def refuse_past_a_wait(self) -> None:
        self.inner.refuse_past_a_wait()

    async def _reach(self, course: Course, name: str, given: dict[str, Any], *, calls: bool) -> None:
        checks.key(name, "A checkpoint's name")
        self.refuse_inside("A checkpoint")
        self.refuse_past_a_wait()
        course.reached.setdefault(name, {label: _Given(value, _plain(value)) for label, value in given.items()})
        if name in course.passable:
            if not (calls and course.echo_of):
                return
            course.comparable = False
        course.stopped_at.append(name)
        await self.inner.wait(Entry(f"{PAUSE}{uuid4()}", "sleep", seconds=0), Any)


def described(step: Step) -> list[object]:
    return [[call.type, _plain(call.args)] for call in calls_in(step)]


def _plain(value: object) -> object:
    """What is not data, such as a connection, is compared only by its class."""
    try:
        return copy.deepcopy(storable.to_plain(value, "It"))
    except Exception:
        return f"<{type(value).__name__}>"


def _names(names: list[str]) -> str:
    return ", ".join(map(repr, names)) or "no checkpoint"
