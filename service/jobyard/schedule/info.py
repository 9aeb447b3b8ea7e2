"""Read-only records of schedules and their runs, as clients return them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, TypeAlias
from uuid import UUID

import msgspec

from jobyard.errors import InvalidInput
from jobyard.info import State
from jobyard.schedule.declare import Missed, Overlap
from jobyard.schedule.plan import Position
from jobyard.schedule.rule import Rule, Timetable

Status: TypeAlias = Literal["active", "paused", "broken", "undeclared", "ended", "deleted"]
_TIMES_SHOWN = 5


@dataclass(frozen=True, slots=True)
class Run:
    """A job or a workflow that a schedule made. It is remembered after that has been pruned or deleted."""

    job_id: UUID
    """The workflow's, if it is one."""
    intended_at: datetime
    fired_at: datetime
    manual: bool
    state: State
    finished_at: datetime | None
    """None while it is unfinished, and for a dead letter that was deleted."""
    kept: bool
    """Whether the job can still be looked up."""
    is_workflow: bool = field(repr=False)
    """Then it is `pending` until its turn, `active` while any of it can run, and `discarded` if it has failed."""


@dataclass(frozen=True, slots=True)
class ScheduleInfo:
    """A schedule as it stood when it was read."""

    name: str
    status: Status
    """`undeclared`: it came from code, and no live worker declares it. `deleted`: a live worker still does."""
    problem: str | None
    """Why it is broken."""
    rule: str
    """The cron expression, or an interval such as `every 10 min`. Empty for a custom rule."""
    words: str
    """The rule, said in words."""
    tz: str
    start_at: datetime | None
    end_at: datetime | None
    next_times: tuple[datetime, ...]
    """Up to five while it is active or paused for a time; one if the next depends on a run or a function."""
    paused_until: datetime | None
    """When a pause ends by itself."""
    paused_by: str | None
    pause_reason: str | None
    workflow: str | None
    """If its call is a workflow, that in a few words. `type`, `queue`, `args` and `meta` are then its first job's."""
    type: str
    queue: str
    tags: tuple[str, ...]
    missed: Missed
    window: timedelta | None
    overlap: Overlap
    in_code: bool
    """Whether a worker's code declared it."""
    rescheduled: bool
    """Whether an operator's rule stands in for the one in code."""
    code_rule: str | None
    """If one does, the rule in the code, in words and with its zone."""
    created_at: datetime
    last_success_at: datetime | None
    overdue: float
    """In seconds: how long the next tick has been due. 0 if it is not."""
    lateness: float
    """The same while a tick is due, and otherwise how late the last one fired."""
    fired_runs: int
    missed_runs: int
    """Ticks that passed while nothing fired them, whether or not they were made up for."""
    skipped_runs: int
    """Ticks that made no job because of an unfinished run or a duplicate."""
    runs: tuple[Run, ...] = field(repr=False)
    """The last ten, newest first."""
    args: Any = field(repr=False)
    meta: dict[str, Any] = field(repr=False)
    secrets: str | None = field(repr=False)
    """JSON: the paths to the declared secrets in `args`, which jobyard masks when it shows them."""

    @property
    def next_at(self) -> datetime | None:
        """The first of `next_times`, if there is one."""
        return self.next_times[0] if self.next_times else None

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> "ScheduleInfo":
        """Read a row of `schedule_report`, with its `position` and `runs`."""
        status, problem = row["status"], row["problem"]
        rule, words, times = Rule(), "A rule that cannot be read", list[datetime]()
        code_rule = None
        try:
            if row["rescheduled"]:
                declared = msgspec.json.decode(row["declared_rule"], type=Rule)
                code_rule = f"{declared.words} ({declared.tz})"
            rule = msgspec.json.decode(row["rule"], type=Rule)
            words = rule.words
            if status == "active" or (status == "paused" and row["resumes_at"]):
                times = next_times(rule, msgspec.json.decode(row["position"], type=Position))
        except (InvalidInput, msgspec.ValidationError) as error:
            status, problem = "broken" if status == "active" else status, str(error)
        return cls(
            **{name: row[name] for name in _COPIED},
            status=status,
            problem=problem,
            rule=rule.text,
            words=words,
            code_rule=code_rule,
            tz=rule.tz,
            start_at=rule.start_at,
            end_at=rule.end_at,
            next_times=tuple(time.astimezone(UTC) for time in times),
            paused_until=row["resumes_at"],
            tags=tuple(row["tags"]),
            window=timedelta(seconds=row["backfill_window"]) if row["backfill_window"] else None,
            runs=msgspec.json.decode(row["runs"], type=tuple[Run, ...]),
            args=msgspec.json.decode(row["args"]),
            meta=msgspec.json.decode(row["meta"] or "null") or {},
        )


_COPIED = (
    *("name", "type", "queue", "missed", "overlap", "in_code", "rescheduled", "created_at"),
    *("paused_by", "pause_reason", "secrets", "workflow"),
    *("last_success_at", "overdue", "lateness", "fired_runs", "missed_runs", "skipped_runs"),
)


def next_times(rule: Rule, position: Position) -> list[datetime]:
    """Up to five, and as many as can be known."""
    if rule.custom or position.busy:
        return [position.next_at] if position.next_at and not position.busy else []
    timetable = Timetable(rule)
    times: list[datetime] = []
    tick = position.first_tick(rule, timetable)
    while tick and len(times) < (1 if rule.since == "finish" else _TIMES_SHOWN):
        times.append(tick)
        tick = timetable.after(tick)
    return times
