"""Reads and writes of schedules, for the client, the scheduler, the console and the CLI."""

import hashlib
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple, cast
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec

from jobyard.errors import InvalidInput, NotFound, WrongState
from jobyard.info import Enqueued
from jobyard.job import Call
from jobyard.schedule.declare import Schedule, schedule_name
from jobyard.schedule.info import ScheduleInfo
from jobyard.schedule.plan import Due, Plan
from jobyard.schedule.rule import Rule, read_rule
from jobyard.schedule.wall_clock import zone
from jobyard.store.audit import Operator
from jobyard.store.batch import Batch, NewWorkflow
from jobyard.store.connect.database import Pool
from jobyard.store.new_job import NewJob, describe, new_ids
from jobyard.values import checks
from jobyard.values.stored_options import NO_OPTIONS
from jobyard.workflow import Workflow

_PAGE = 500
_OF_A_JOB = "(SELECT {} FROM jobyard.schedule WHERE name = $1 AND workflow IS NULL)"
_REPORT = """
    SELECT r.*, jobyard.schedule_position(r.name) AS position, jobyard.recent_runs(r.name) AS runs,
           jobyard.last_success(r.name) AS last_success_at
    FROM ({}) r"""


class StoredWorkflow(msgspec.Struct):
    """Mirrors the column `workflow`. Each run gives it ids of its own."""

    summary: str
    plan: NewWorkflow
    jobs: list[NewJob]


class Definition(msgspec.Struct, kw_only=True):
    """Mirrors the SQL type `schedule_definition`. Durations are in seconds."""

    name: str
    rule: Rule
    job: NewJob
    workflow: StoredWorkflow | msgspec.UnsetType = msgspec.UNSET
    """Left out for a job, so that the digest is what it always was."""
    missed: str = "run_once"
    backfill_window: float | None = None
    overlap: str = "skip"
    expires_after: float | None = None
    tags: Sequence[str] = ()
    digest: str | None = None


def define(schedule: Schedule, default_queue: str | None) -> Definition:
    """Raises `InvalidInput` if the call's options contradict one another."""
    if not isinstance(schedule, Schedule):
        raise InvalidInput(f"A {type(schedule).__name__} is not a schedule. Make one with cron(...) or every(...).")
    call = schedule.call_with(default_queue)
    workflow = msgspec.UNSET if isinstance(call, Call) else _stored(call, schedule.name)
    return Definition(
        name=schedule.name,
        rule=schedule.rule,
        job=workflow.jobs[0] if workflow else describe(cast(Call, call)),
        workflow=workflow,
        missed=schedule.missed,
        backfill_window=schedule.window.total_seconds() if schedule.window else None,
        overlap=schedule.overlap,
        expires_after=schedule.expires_after.total_seconds() if schedule.expires_after else None,
        tags=schedule.tags,
    )


def _stored(flow: Workflow, default_name: str) -> StoredWorkflow:
    batch = Batch([flow])
    batch.describe()
    plan, jobs = batch.workflows[0], batch.jobs
    plan.id, plan.name = UUID(int=0), flow.name or default_name
    for step in plan.steps:
        step.job_id = None
    for job in jobs:
        job.id = job.workflow_id = job.parent_id = None
    return StoredWorkflow(f"{flow.kind} of {len(jobs):,} job{'s' * (len(jobs) > 1)}", plan, jobs)


async def save(by: Operator, definition: Definition) -> None:
    if definition.rule.custom:
        raise InvalidInput(
            f"Schedule {definition.name} has a function for its rule, which cannot be stored. "
            "Declare it in the worker: Worker(schedules=[...])."
        )
    call = "jobyard.save_schedule(json_populate_record(NULL::jobyard.schedule_definition, $1))"
    by = await by.about_new_job(*(definition.workflow.jobs if definition.workflow else [definition.job]))
    await by.act("schedule.save", definition.name, call, _json(definition))


async def declare(pool: Pool, worker_id: int, definitions: Sequence[Definition]) -> dict[str, str]:
    """Register a worker's schedules. Returns those that were left as they are, and why."""
    signed = [msgspec.structs.replace(each, digest=_digest(each)) for each in definitions]
    sql = "SELECT * FROM jobyard.declare_schedules($1, $2)"
    return dict(await pool.fetch(sql, worker_id, _json(signed)))


def _digest(definition: Definition) -> str:
    own = msgspec.structs.replace(definition, job=_without_its_type(definition.job))
    if own.workflow:
        own.workflow = msgspec.structs.replace(own.workflow, jobs=list(map(_without_its_type, own.workflow.jobs)))
    return hashlib.sha256(msgspec.json.encode(own, order="sorted")).hexdigest()


def _without_its_type(job: NewJob) -> NewJob:
    # What comes from the job type is no part of a schedule: a new parameter must not make it another one.
    options = (job.options or NO_OPTIONS).copy()
    options.pop("defaults", None)
    options.pop("declared", None)
    options.pop("secrets", None)
    return msgspec.structs.replace(job, options=options or None, unique_formerly=None)


class Look(NamedTuple):
    now: datetime
    next_in: float
    """Seconds until a schedule that is not due yet will be, or a minute if that is sooner."""
    due: list[Due]


async def look(pool: Pool, worker_id: int | None, leave_out: Sequence[str], most: int) -> Look:
    [(now, next_in, due)] = await pool.fetch(
        "SELECT * FROM jobyard.due_schedules($1, $2, $3)", worker_id, leave_out, most
    )
    return Look(now, next_in, msgspec.json.decode(due or "[]", type=list[Due]))


class Fired(NamedTuple):
    plans: list[tuple[Plan, list[datetime]]]
    """Those that were carried out, with the ticks that made jobs."""
    overtaken: list[tuple[UUID, str, str, str]]
    """The id, queue, type and reason of each run that ended to make way."""


async def fire(pool: Pool, plans: Sequence[Plan]) -> Fired:
    """Carry out the plans whose schedules are as they were read."""
    ids = new_ids()
    for plan in plans:
        plan.job_ids = [next(ids) for _ in plan.ticks]
    [row] = await pool.fetch("SELECT * FROM jobyard.fire_schedules($1)", _json(plans))
    moved, jobs = set(row["moved"]), set(row["jobs"])
    carried_out = [
        (plan, [tick for tick, job_id in zip(plan.ticks, plan.job_ids, strict=True) if job_id in jobs])
        for plan in plans
        if plan.name in moved
    ]
    ended = [(UUID(job_id), queue, kind, reason) for job_id, queue, kind, reason in row["overtaken"] or ()]
    return Fired(carried_out, ended)


async def get(pool: Pool, name: str) -> ScheduleInfo:
    found = await select(pool, "WHERE name = $1", schedule_name(name))
    if not found:
        raise _not_found(name)
    return found[0]


async def find_all(pool: Pool, tag: str | None = None) -> list[ScheduleInfo]:
    tags = [] if tag is None else [checks.key(tag, "The tag")]
    clauses = f'WHERE tags @> $1 AND name COLLATE "C" > $2 ORDER BY name COLLATE "C" LIMIT {_PAGE}'
    found: list[ScheduleInfo] = []
    while True:
        page = await select(pool, clauses, tags, found[-1].name if found else "")
        found += page
        if len(page) < _PAGE:
            return found


async def select(pool: Pool, clauses: str, *args: object) -> list[ScheduleInfo]:
    """The rows of `schedule_report` that these SQL clauses pick. Only those have their runs looked up."""
    rows = await pool.fetch(_REPORT.format(f"SELECT * FROM jobyard.schedule_report() {clauses}"), *args)
    return [ScheduleInfo.from_row(row) for row in rows]


async def reschedule(
    by: Operator, name: str, rule: str | timedelta, tz: str | ZoneInfo | None = None, *, seen: datetime | None = None
) -> bool:
    """Returns False if the schedule had that rule already.

    This and the next four raise `WrongState` in place of undoing what was done since the caller had `seen` it.
    """
    read = read_rule(rule)
    changes = {"cron": read.cron, "every": read.every, "since": read.since, "custom": None}
    if tz is not None:
        changes["tz"] = zone(tz).key
    call = "jobyard.change_rule($1, $2, $3)"
    return await _change(by, "reschedule", call, name, _json(changes), seen, detail=changes)


async def revert(by: Operator, name: str, *, seen: datetime | None = None) -> bool:
    """Use the rule in the code again. Returns False if that was in use."""
    return await _change(by, "revert", "jobyard.change_rule($1, NULL, $2)", name, seen)


async def pause(by: Operator, name: str, duration: timedelta | None = None, *, seen: datetime | None = None) -> bool:
    """Returns False if the schedule was already paused for good, and for the same reason."""
    seconds = None if duration is None else checks.duration(duration, "The duration", zero=False).total_seconds()
    by = await by.about_schedule(schedule_name(name))
    call = "jobyard.pause_schedule($1, $2, $3, $4, $5)"
    return await _change(by, "pause", call, name, seconds, by.name, by.reason, seen, detail={"seconds": seconds})


async def resume(by: Operator, name: str, *, seen: datetime | None = None) -> bool:
    """Returns False if the schedule was neither paused nor deleted."""
    return await _change(by, "resume", "jobyard.resume_schedule($1, $2)", name, seen)


async def delete(by: Operator, name: str, *, seen: datetime | None = None) -> bool:
    return await _change(by, "delete", "jobyard.delete_schedule($1, $2)", name, seen)


async def run_now(by: Operator, name: str, *, seen: datetime | None = None) -> Enqueued:
    """A caller that says when it had `seen` the schedule is safe from a double click."""
    by = await by.about_schedule(schedule_name(name))
    job_id, outcome, _ = await by.act(
        "schedule.run",
        schedule_name(name),
        "jobyard.run_schedule($1, $2, $3)",
        *(name, next(new_ids()), seen),
        changed="outcome NOT IN ('just_run', 'overlaps', 'rejected', 'duplicate')",
        jobs=_OF_A_JOB.format("ARRAY[id]"),
        found=f"""coalesce({_OF_A_JOB.format("jsonb_build_object('jobs', 1, 'queue', job -> 'queue')")},
                           jsonb_build_object('workflow', id))""",
    )
    if outcome is None:
        raise _not_found(name)
    if outcome == "just_run":
        raise WrongState(f"Schedule {name} has just been run by hand, as {job_id}. No second run was made.")
    if outcome == "overlaps":
        raise WrongState(
            f"Schedule {name} skips a run while another is unfinished, and {job_id} is. Wait for it, or cancel it."
        )
    return Enqueued(UUID(bytes=job_id.bytes), "duplicate" if outcome == "rejected" else outcome)


async def _change(
    by: Operator, verb: str, call: str, name: str, *args: object, detail: Mapping[str, object] | None = None
) -> bool:
    by = await by.about_schedule(schedule_name(name))
    outcome, _ = await by.act(
        f"schedule.{verb}", schedule_name(name), call, name, *args, changed="result = 'changed'", detail=detail
    )
    match outcome, verb:
        case None, _:
            raise _not_found(name)
        case "not_in_code", _:
            raise WrongState(f"Schedule {name} does not come from a worker's code, so it has no rule there.")
        case "stale", "pause":
            raise WrongState(f"{name} was already paused, since you looked. That pause stays as it is.")
        case "stale", "resume":
            status = (await get(by.pool, name)).status
            raise WrongState(
                f"{name} has been {status} since you looked, so it stays {status}. The audit trail says why."
            )
        case "stale", _:
            raise WrongState(f"{name} has got another rule since you looked, so nothing was changed.")
    return bool(outcome == "changed")


def _not_found(name: str) -> NotFound:
    return NotFound(f"There is no schedule named {name!r}. To see them all, run: jobyard schedules list")


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
