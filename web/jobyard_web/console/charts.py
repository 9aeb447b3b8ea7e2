"""Lays out stacked bars. Sizes are percentages, so an SVG can stretch to any width with no script or style."""

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Bar:
    x: float
    parts: list[tuple[str, float, float]]
    """The name, top and height of each part that is not empty."""


@dataclass(frozen=True)
class Chart:
    top: int
    """The value at the top of the axis. Half of it is a whole number too."""
    step: float
    bars: list[Bar]


def stacked(values: Sequence[object], *names: str) -> Chart:
    """One bar for each value, made of the named attributes from the bottom up."""
    top = _round_up(max(sum(getattr(value, name) for name in names) for value in values))
    step, bars = 100 / len(values), []
    for place, value in enumerate(values):
        parts, level = [], 100.0
        for name in names:
            if amount := getattr(value, name):
                # One failure among thousands must still be seen.
                height = max(100 * amount / top, 1)
                level = max(level - height, 0)
                parts.append((name, round(level, 2), round(height, 2)))
        bars.append(Bar(round(place * step, 3), parts))
    return Chart(top, round(step, 3), bars)


def _round_up(peak: int) -> int:
    magnitude: int = 10 ** int(math.log10(max(peak, 1)))
    return next(top for top in (times * magnitude for times in (1, 2, 3, 4, 6, 8, 10)) if top >= peak and top % 2 == 0)
