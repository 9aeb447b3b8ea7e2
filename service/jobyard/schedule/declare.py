"""The `Schedule` type, and the functions that declare one: `cron`, `every` and `custom`."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any, Literal, TypeAlias, TypedDict, Unpack, get_args
from zoneinfo import ZoneInfo

from jobyard.errors import InvalidInput
from jobyard.job import Call
from jobyard.schedule.expression import parse
from jobyard.schedule.rule import NextTime, Rule, interval_seconds
from jobyard.schedule.wall_clock import zone
from jobyard.values import checks
from jobyard.workflow import Step, calls_in, with_calls

Missed: TypeAlias = Literal["run_once", "skip", "backfill"]
Overlap: TypeAlias = Literal["skip", "allow", "queue", "cancel"]
_MAX_TAGS = 64


class ScheduleOptions(TypedDict, total=False):
    """The options of `cron`, `every` and `custom`."""

    tz: str | ZoneInfo
    """An IANA zone. Default: UTC."""
    start_at: datetime | None
    """No tick is earlier. An interval first fires at this time."""
    end_at: datetime | None
    """No tick is later."""
    missed: Missed
    """For ticks that passed while nothing fired them: run the latest (the default), none, or all in `window`."""
    window: timedelta | None
    """How far back `missed="backfill"` goes."""
    overlap: Overlap
    """While a run is unfinished: skip the tick (the default), run beside it, queue behind it, or cancel it.

    With `skip` and `cancel`, a run that only waits for a retry ends as failed, and the tick makes a new one.
    """
    expires_after: timedelta | None
    """No attempt at a run starts later than this after the run was due."""
    tags: Sequence[str]


@dataclass(frozen=True)
class Schedule:
    """A named rule that creates jobs or workflows: an immutable value, made by `cron`, `every` or `custom`."""

    name: str
    rule: Rule
    call: Step
    function: NextTime | None
    missed: Missed
    window: timedelta | None
    overlap: Overlap
    expires_after: timedelta | None
    tags: tuple[str, ...]

    def call_with(self, default_queue: str | None) -> Step:
        """The call or the workflow, with `default_queue` wherever neither a call nor its job type names a queue."""

        def placed(call: Call) -> Call:
            return (
                call.options(queue=default_queue) if default_queue and "queue" not in call.effective_options else call
            )

        return with_calls(self.call, placed)


def cron(name: str, expression: str, call: Step, **options: Unpack[ScheduleOptions]) -> Schedule:
    """Enqueue `call` whenever the wall clock matches: five fields, six with the second first, or `@daily`."""
    return _schedule(name, call, options, lambda: {"cron": parse(expression).text})


def every(
    name: str,
    interval: timedelta,
    call: Step,
    *,
    since: Literal["start", "finish"] = "start",
    **options: Unpack[ScheduleOptions],
) -> Schedule:
    """Enqueue `call` an interval after the last run was to start or, with `since="finish"`, after it ended.

    The first run is at `start_at`, or else one interval after the schedule is first saved.
    """

    def rule() -> dict[str, Any]:
        return {"every": interval_seconds(interval), "since": checks.choice(since, "since", ("start", "finish"))}

    return _schedule(name, call, options, rule)


def custom(
    name: str, next_time: NextTime, call: Step, *, words: str | None = None, **options: Unpack[ScheduleOptions]
) -> Schedule:
    """Enqueue `call` at the times that a function gives. Only a worker can declare such a schedule.

    `next_time` gets a time in the schedule's zone, and returns the first tick that is strictly later, or None
    if there is no more. It runs in a thread. `words` tells operators what it does. Changing the words also
    has the next time worked out afresh, which a change to the function alone cannot.
    """

    def rule() -> dict[str, Any]:
        if not callable(next_time) or inspect.iscoroutinefunction(next_time):
            raise InvalidInput("next_time must be a plain def that takes a datetime and returns the next one.")
        own_name = getattr(next_time, "__name__", type(next_time).__name__)
        return {"custom": f"When {own_name} says" if words is None else checks.key(words, "words")}

    return _schedule(name, call, options, rule, next_time)


def schedule_name(value: object) -> str:
    return checks.type_name(value, "schedule")


def _schedule(
    name: str,
    call: Step,
    options: ScheduleOptions,
    rule: Callable[[], dict[str, Any]],
    function: NextTime | None = None,
) -> Schedule:
    schedule_name(name)
    try:
        return _checked(name, call, options, rule(), function)
    except InvalidInput as error:
        raise InvalidInput(f"Schedule {name}: {error}") from None


def _checked(
    name: str, call: Step, options: ScheduleOptions, rule: dict[str, Any], function: NextTime | None
) -> Schedule:
    for option in options:
        checks.choice(option, "An option", ScheduleOptions.__annotations__)
    if not isinstance(call, Step):
        raise InvalidInput(f"It needs a call, not a {type(call).__name__}. Make one with your_job.bind(...).")
    of_calls = [each.effective_options for each in calls_in(call)]
    if not of_calls:
        raise InvalidInput("Its workflow has no job. Give it at least one.")
    if any(each.get("run_at") or each.get("expires_at") for each in of_calls):
        raise InvalidInput("run_at and expires_at would be the same for every run. Use delay or expires_after.")

    start_at, end_at = (
        None if (time := options.get(which)) is None else checks.instant(time, which)
        for which in ("start_at", "end_at")
    )
    if start_at and end_at and end_at < start_at:
        raise InvalidInput("It would end before it starts. Put end_at after start_at.")
    window, expires_after = (
        None if (length := options.get(which)) is None else checks.duration(length, which, zero=False)
        for which in ("window", "expires_after")
    )
    missed, overlap = options.get("missed", "run_once"), options.get("overlap", "skip")
    checks.choice(missed, "missed", get_args(Missed))
    checks.choice(overlap, "overlap", get_args(Overlap))
    if (missed == "backfill") != (window is not None):
        raise InvalidInput("missed='backfill' and window go together, as in window=timedelta(days=2).")
    tags = sorted({checks.key(tag, "A tag") for tag in checks.items(options.get("tags", ()), "tags")})
    if len(tags) > _MAX_TAGS:
        raise InvalidInput(f"It has {len(tags):,} tags, and the limit is {_MAX_TAGS}.")

    timed = Rule(**rule, tz=zone(options.get("tz", "UTC")).key, start_at=start_at, end_at=end_at)
    delay = max(each.get("delay") or timedelta(0) for each in of_calls)
    if delay and overlap in ("skip", "cancel") and delay.total_seconds() >= _shortest_gap(timed):
        raise InvalidInput(
            f"The call's delay lasts until the next tick, so overlap={overlap!r} would drop runs. "
            "Shorten the delay, or choose overlap='queue' or 'allow'."
        )
    return Schedule(name, timed, call, function, missed, window, overlap, expires_after, tuple(tags))


def _shortest_gap(rule: Rule) -> float:
    """The seconds between the nearest two ticks, as far as the rule alone says."""
    if rule.cron:
        return min((later - earlier for earlier, later in pairwise(parse(rule.cron).times)), default=math.inf)
    return rule.every if rule.every and rule.since == "start" else math.inf
