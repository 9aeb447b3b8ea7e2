"""What a scenario is, and the pieces that scenarios are made of."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field


@dataclass
class Scenario:
    name: str
    title: str
    runs: dict[str, Callable]
    """By label. Of those labelled `name @size`, only the fastest counts."""
    targets: Callable
    """Given the medians by run and measure, yields (what, figure, ">=" or "<=", target)."""
    sweep: dict[str, Callable] = field(default_factory=dict)
    """The sizes that were not close to the best. They run with --sweep."""
    together: Callable | None = None
    """Given the track and the runs, does a whole round itself, and returns the findings by label."""
    setting: Callable = nullcontext
    """Given the usual track, a context manager that yields the one to run on."""


def draining(contender, count, **how):
    return lambda track: track.drain(contender, count, **how)


def stepping(contender, step, **arguments):
    return lambda track: track.step(contender, step, url=track.fresh(contender), **arguments)


def enqueueing(contender, count, **how):
    return lambda track: track.timed(contender, "enqueue", url=track.fresh(contender), count=track.scaled(count), **how)


def times(medians, ours, theirs, target):
    return f"{ours} / {theirs}", medians[ours]["rate"] / medians[theirs]["rate"], ">=", target
