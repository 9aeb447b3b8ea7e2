"""Schedules, listed with those that need attention first."""

from dataclasses import dataclass
from datetime import datetime

from jobyard.errors import InvalidInput
from jobyard.operations.payloads import masked_schedule
from jobyard.operations.reading import PAGE_SIZE, Listing
from jobyard.schedule import ScheduleInfo
from jobyard.schedule.info import next_times
from jobyard.schedule.plan import GRACE, Position
from jobyard.schedule.rule import Rule, read_rule
from jobyard.schedule.wall_clock import zone
from jobyard.store import schedules
from jobyard.store.connect.database import Pool
from jobyard.store.counts import LATE_SCHEDULE, count_runs
from jobyard.values import checks

MOST_MEASURED = 1000
_FINE = f"(NOT (status IN ('broken', 'undeclared') OR {LATE_SCHEDULE}))"

EXPLANATIONS = {
    "late": "Its next tick is overdue. Either no worker is running, or an open transaction holds its job's unique key.",
    "undeclared": (
        "It came from code, and no live worker declares it, so it does not fire. "
        "Start a worker that does or, if it has been retired, delete it."
    ),
    "deleted": "It was deleted, but a live worker still declares it. Take it out of the code, or resume it.",
    "paused": "Ticks that fall in the pause are dropped. A deploy does not resume it.",
    "ended": "Its rule has no more ticks.",
}
MISSED = {"run_once": "Run the latest once", "skip": "Skip them", "backfill": "Run them all, going back"}
OVERLAP = {
    "skip": "Skip the tick, unless the run is only backing off",
    "allow": "Run beside it",
    "queue": "Queue up behind it",
    "cancel": "Cancel it, then run",
}


def overlap(schedule: ScheduleInfo) -> str:
    """What a tick does if a run is unfinished. It overtakes no workflow."""
    return "Skip the tick" if schedule.workflow and schedule.overlap == "skip" else OVERLAP[schedule.overlap]


def standing(schedule: ScheduleInfo) -> str:
    """Its status, or `late` if it ought to have fired and has not."""
    return "late" if schedule.status == "active" and schedule.overdue > GRACE.total_seconds() else schedule.status


def explain(schedule: ScheduleInfo) -> str | None:
    """Why it is not firing, if it is not."""
    if schedule.paused_by:
        why = f" (“{schedule.pause_reason}”)" if schedule.pause_reason else ""
        return f"{schedule.paused_by} paused it{why}. {EXPLANATIONS['paused']}"
    return schedule.problem or EXPLANATIONS.get(standing(schedule))


def local(moment: datetime, tz: str) -> str:
    """A time on a schedule's own wall clock, or in UTC if this machine does not know the zone."""
    try:
        moment = moment.astimezone(zone(tz))
    except InvalidInput:
        moment = moment.astimezone(zone("UTC"))
    return f"{moment:%a %Y-%m-%d %H:%M:%S %Z}"


async def list_schedules(
    pool: Pool, *, search: str | None = None, tag: str | None = None, after: str | None = None, limit: int = PAGE_SIZE
) -> Listing[ScheduleInfo]:
    """`search` is part of a name or of a job type, in any letter case."""
    place = checks.text(after or "", "The place")
    found = await schedules.select(
        pool,
        f"""WHERE tags @> $1 AND strpos(lower(name || ' ' || type), $2) > 0
              AND ({_FINE}, name COLLATE "C") > ($3, $4)
            ORDER BY {_FINE}, name COLLATE "C" LIMIT $5""",
        [] if tag is None else [checks.key(tag, "The tag")],
        checks.text(search or "", "The search").strip().lower(),
        *(place.startswith("ok/"), place.removeprefix("ok/"), limit + 1),
    )
    return Listing.of([masked_schedule(each) for each in found], limit, _place)


async def get_schedule(pool: Pool, name: str) -> ScheduleInfo:
    return masked_schedule(await schedules.get(pool, name))


@dataclass(frozen=True)
class Preview:
    rule: Rule
    next_times: list[datetime]


def preview(schedule: ScheduleInfo, rule: str, tz: str | None, now: datetime) -> Preview:
    """What rescheduling would give. Raises `InvalidInput` for whatever rescheduling would refuse."""
    read = read_rule(rule)
    changed = Rule(
        cron=read.cron,
        every=read.every,
        since=read.since,
        tz=zone(tz or schedule.tz).key,
        start_at=schedule.start_at,
        end_at=schedule.end_at,
    )
    return Preview(changed, next_times(changed, Position(settled_to=now)))


@dataclass(frozen=True)
class Measure:
    name: str
    status: str
    last_success_at: datetime | None
    lateness: float
    fired_runs: int
    missed_runs: int
    skipped_runs: int


async def measure_schedules(pool: Pool) -> list[Measure]:
    """Programs may make a schedule for each user, so only so many get series: those from code, then the oldest."""
    return [Measure(**row) for row in await count_runs(pool, MOST_MEASURED)]


def _place(schedule: ScheduleInfo) -> str:
    return schedule.name if standing(schedule) in ("broken", "undeclared", "late") else f"ok/{schedule.name}"
