"""Retry policies: when and how often a failed job is tried again."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import timedelta
from functools import cached_property
from typing import Any, Literal, TypeAlias

from jobyard.errors import InvalidInput
from jobyard.values import checks

Errors: TypeAlias = type[BaseException] | Sequence[type[BaseException] | str]
"""Exception classes, or their dotted names. Subclasses match too, and `billing.*` matches a whole module."""
_GROWTH = {"initial", "factor", "max_delay"}


@dataclass(frozen=True, kw_only=True)
class Retry:
    """A retry policy.

    A field left as None is inherited: by a call from its job type, by that from the worker, and by
    the worker from the default of 20 attempts, 1 second doubling to 1 hour, with jitter.
    """

    max_attempts: int | None = None
    """How many attempts there are in all. 1 means no retry."""
    backoff: Literal["exponential", "linear"] | Sequence[timedelta] | None = None
    """How the delay grows, or a list of the delays themselves, whose last one repeats."""
    initial: timedelta | None = None
    """The first delay. A linear backoff adds it each time."""
    factor: float | None = None
    """What an exponential backoff multiplies by each time."""
    max_delay: timedelta | None = None
    """Where an exponential or linear backoff stops growing.

    An inherited one that would cut any of this policy's first four delays rises to 32 times `initial`.
    """
    jitter: bool | None = None
    """Whether each delay is spread by up to a quarter either way, so that jobs do not retry in step."""
    on: Errors | None = None
    """Retry only these exceptions. A timeout counts as `TimeoutError`."""
    never_on: Errors | None = None
    """Never retry these exceptions. It wins over `on`."""

    def __post_init__(self) -> None:
        if self.max_attempts is not None:
            checks.integer(self.max_attempts, "max_attempts", 1, 1_000_000_000)
        if isinstance(self.backoff, str):
            checks.choice(self.backoff, "backoff", ("exponential", "linear"))
        elif self.backoff is not None:
            delays = tuple(checks.duration(d, "Each delay") for d in checks.items(self.backoff, "backoff"))
            if not 1 <= len(delays) <= 1000:
                raise InvalidInput("backoff must list from 1 to 1,000 delays. The last one repeats.")
            object.__setattr__(self, "backoff", delays)
        for name in ("initial", "max_delay"):
            if getattr(self, name) is not None:
                checks.duration(getattr(self, name), name)
        if self.factor is not None and not (isinstance(self.factor, int | float) and 1 <= self.factor <= 1000):
            raise InvalidInput(f"factor must be a number from 1 to 1,000, not {checks.shown(self.factor)}.")
        if isinstance(self.backoff, tuple) and self._given().keys() & _GROWTH:
            raise InvalidInput(
                "backoff lists the delays, so initial, factor and max_delay would do nothing. Leave them out."
            )
        if self.initial and self.max_delay is not None and self.max_delay < self.initial:
            raise InvalidInput("max_delay is shorter than initial. Raise it, or leave it out.")
        if self.jitter is not None:
            checks.boolean(self.jitter, "jitter")
        for name in ("on", "never_on"):
            if (errors := getattr(self, name)) is not None:
                listed = (errors,) if isinstance(errors, type) else checks.items(errors, name)
                object.__setattr__(self, name, tuple(_name_of(error) for error in listed))

    def over(self, base: "Retry") -> "Retry":
        """This policy, with the fields that it leaves open taken from `base`. Those never defeat its own."""
        own = self._given()
        merged = base._given() | own
        ignored = {"initial", "factor"} if isinstance(base.backoff, tuple) else {"factor"}
        if base.backoff and "backoff" not in own and own.keys() & ignored:
            merged["backoff"] = "exponential"
        if isinstance(delays := merged.get("backoff"), tuple):
            merged = {name: value for name, value in merged.items() if name not in _GROWTH}
            if self.max_delay is not None:
                merged["backoff"] = [min(delay, self.max_delay) for delay in delays]
        elif self.max_delay is not None:
            if merged.get("initial", self.max_delay) > self.max_delay:
                merged["initial"] = self.max_delay
        elif base.max_delay is not None and own.keys() & {"backoff", "initial", "factor"}:
            policy = DEFAULT._given() | merged
            if _uncapped(policy, 4) > base.max_delay.total_seconds():
                merged["max_delay"] = min(max(base.max_delay, 32 * policy["initial"]), checks.MAX_DURATION)
        return Retry(**merged)

    def to_json(self) -> dict[str, Any]:
        """The fields that are set, with durations in seconds."""
        return {name: _map_durations(name, value, timedelta.total_seconds) for name, value in self._given().items()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Retry":
        """A field that a later release has added is ignored, and so is one that the others leave no effect."""
        known = stored.keys() & cls.__dataclass_fields__
        if isinstance(stored.get("backoff"), list):
            known -= _GROWTH
        elif known >= {"initial", "max_delay"}:
            stored = stored | {"max_delay": max(stored["max_delay"], stored["initial"])}
        return cls(**{name: _map_durations(name, stored[name], lambda s: timedelta(seconds=s)) for name in known})

    def allows_named(self, names: set[str]) -> bool:
        """Whether an exception is retried at all, given the `names_of` its class."""
        if self.on is None and self.never_on is None:
            return True
        names = names | {
            ".".join(name.split(".")[: n + 1]) + ".*" for name in names for n in range(name.count(".") + 1)
        }
        given = self._given()
        return names.isdisjoint(given.get("never_on", ())) and not names.isdisjoint(given.get("on", names))

    def delay_after(self, attempt: int) -> timedelta:
        """How long to wait after the given attempt, counted from 1, has failed."""
        policy = self._over_default
        if isinstance(policy["backoff"], str):
            cap = policy["max_delay"].total_seconds()
            delay = min(_uncapped(policy, attempt), cap)
        else:
            cap, delay = math.inf, policy["backoff"][min(attempt, len(policy["backoff"])) - 1].total_seconds()
        # The range is cut, not the result: that would leave half of all delays exactly at the cap.
        return timedelta(seconds=random.uniform(0.75 * delay, min(1.25 * delay, cap)) if policy["jitter"] else delay)

    @cached_property
    def _over_default(self) -> dict[str, Any]:
        return self.over(DEFAULT)._given()

    def _given(self) -> dict[str, Any]:
        return {f.name: value for f in fields(self) if (value := getattr(self, f.name)) is not None}


def _uncapped(policy: dict[str, Any], attempt: int) -> float:
    """The seconds to which an exponential or linear backoff has grown."""
    try:
        growth = attempt if policy["backoff"] == "linear" else float(policy["factor"]) ** (attempt - 1)
    except OverflowError:
        growth = 1e300
    seconds: float = policy["initial"].total_seconds() * growth
    return seconds


def names_of(error: type[BaseException]) -> set[str]:
    """The dotted names of an exception class and its bases."""
    return {_name_of(kind) for kind in error.__mro__ if issubclass(kind, BaseException)}


def _name_of(error: object) -> str:
    if isinstance(error, type) and issubclass(error, BaseException):
        return f"{error.__module__}.{error.__qualname__}"
    if isinstance(error, str):
        return checks.key(error if "." in error else f"builtins.{error}", "An exception's name")
    raise InvalidInput(f"on and never_on take exception classes, not {checks.shown(error)}.")


def _map_durations(name: str, value: Any, convert: Any) -> Any:
    if name in ("initial", "max_delay"):
        return convert(value)
    return [convert(delay) for delay in value] if name == "backoff" and not isinstance(value, str) else value


DEFAULT = Retry(
    max_attempts=20,
    backoff="exponential",
    initial=timedelta(seconds=1),
    factor=2,
    max_delay=timedelta(hours=1),
    jitter=True,
)
