"""Commands for schedules: `jobyard schedules`."""

import click

from jobyard.cli.operating import (
    Report,
    action_command,
    after_flag,
    confirm,
    limit_flag,
    operator_command,
    table,
    what_follows,
    yes_flag,
)
from jobyard.info import state_name
from jobyard.operations.payloads import as_json
from jobyard.operations.reading import now
from jobyard.operations.schedules import MISSED, explain, get_schedule, list_schedules, local, overlap, standing
from jobyard.operations.wording import END_REMOVED, relative
from jobyard.schedule import ScheduleInfo
from jobyard.store import schedules as store
from jobyard.store.audit import Operator
from jobyard.store.connect.database import Pool
from jobyard.values.durations import format_duration, parse_duration

name_argument = click.argument("name", type=str.strip)


@click.group()
def schedules() -> None:
    """Inspect, pause, run and change schedules."""


@schedules.command("list")
@click.option("--tag", help="Only schedules with this tag.")
@click.option("--search", metavar="TEXT", help="Only schedules with this in their name or job type.")
@limit_flag
@after_flag
@operator_command
async def list_(pool: Pool, tag: str | None, search: str | None, limit: int, after: str | None) -> Report:
    """Schedules, with those that need attention first."""
    found, moment = await list_schedules(pool, search=search, tag=tag, after=after, limit=limit), await now(pool)
    rows = [
        (
            *(each.name, standing(each), each.rule or each.words, each.tz),
            each.next_at and relative(each.next_at, moment),
            state_name(each.runs[0].state) if each.runs else None,
            each.last_success_at and relative(each.last_success_at, moment),
            *(each.missed_runs, each.skipped_runs),
        )
        for each in found.items
    ]
    headings = ("schedule", "status", "rule", "zone", "next", "last run", "last success", "missed", "skipped")
    return Report(found, [*table(headings, rows, empty="No schedules match."), *what_follows(found)])


@schedules.command()
@name_argument
@operator_command
async def show(pool: Pool, name: str) -> Report:
    """A schedule's rule, its next times and its last runs."""
    found = await get_schedule(pool, name)
    runs = [
        (local(run.intended_at, found.tz) + " (by hand)" * run.manual, state_name(run.state), run.job_id)
        for run in found.runs
    ]
    window = f" {format_duration(found.window.total_seconds())}" if found.window else ""
    lines = [
        f"Schedule {name} is {standing(found)}. {explain(found) or ''}".rstrip(),
        *([f"It resumes {local(found.paused_until, found.tz)}."] if found.paused_until else []),
        *([f"Workflow: {found.workflow}"] if found.workflow else []),
        f"{'First job' if found.workflow else 'Job'}: {found.type} {as_json(found.args, indent=0)} on {found.queue}",
        f"Missed ticks: {found.missed_runs:,}. {MISSED[found.missed]}{window}.",
        f"Skipped ticks: {found.skipped_runs:,}. If a run is unfinished: {overlap(found).lower()}.",
        f"Last success: {local(found.last_success_at, found.tz) if found.last_success_at else 'none'}",
        *_timetable(found),
        "",
        *table(("run for", "state", "workflow" if found.workflow else "job"), runs, empty="It has made no runs yet."),
    ]
    return Report(found, lines)


@schedules.command()
@name_argument
@click.option("--for", "length", metavar="DURATION", help="Resume by itself after this long, such as 2h.")
@action_command
async def pause(by: Operator, name: str, length: str | None) -> Report:
    """Stop a schedule, across deploys too. Its jobs go on."""
    before = await get_schedule(by.pool, name)
    changed = await store.pause(by, name, None if length is None else parse_duration(length, "--for"))
    found = await get_schedule(by.pool, name)
    until = f" until {local(found.paused_until, found.tz)}" if found.paused_until else ""
    line = f"Paused {name}{until}." if changed else f"{name} was already paused."
    if before.status == "paused" and before.paused_until and not found.paused_until:
        line += f" {END_REMOVED}"
    return Report({"schedule": name, "paused": True, "until": found.paused_until, "changed": changed}, [line])


@schedules.command()
@name_argument
@action_command
async def resume(by: Operator, name: str) -> Report:
    """Let a schedule go on from now. It also restores a deleted one that is still in the code."""
    changed = await store.resume(by, name)
    line = f"Resumed {name}." if changed else f"{name} was not paused."
    return Report({"schedule": name, "paused": False, "changed": changed}, [line])


@schedules.command()
@name_argument
@action_command
async def run(by: Operator, name: str) -> Report:
    """Make a run now, and leave the cadence alone."""
    sent = await store.run_now(by, name)
    line = f"{sent.id} has the same unique key, and stands in." if sent.duplicate else f"Enqueued {sent.id}."
    return Report({"schedule": name, "id": sent.id, "duplicate": sent.duplicate}, [line])


@schedules.command()
@name_argument
@click.argument("rule")
@click.option("--tz", metavar="ZONE", help="An IANA zone. By default, the one that it has.")
@action_command
async def reschedule(by: Operator, name: str, rule: str, tz: str | None) -> Report:
    """Give a schedule another RULE, in quotes: "0 3 * * *", "every 10m" or "every 10m after finish".

    For a schedule from code, it lasts until the rule in the code changes, or until `revert`.
    """
    changed = await store.reschedule(by, name, rule, tz)
    found = await get_schedule(by.pool, name)
    return Report(found, [f"Rescheduled {name}." if changed else f"{name} had that rule already.", *_timetable(found)])


@schedules.command()
@name_argument
@action_command
async def revert(by: Operator, name: str) -> Report:
    """Use the code's rule again, in place of the one that `reschedule` gave."""
    changed = await store.revert(by, name)
    found = await get_schedule(by.pool, name)
    line = f"{name} uses the code's rule again." if changed else f"{name} had the code's rule already."
    return Report(found, [line, *_timetable(found)])


@schedules.command()
@name_argument
@yes_flag
@action_command
async def delete(by: Operator, name: str, yes: bool) -> Report:
    """Delete a schedule, but not its jobs. Code that still declares it unchanged does not bring it back."""
    await get_schedule(by.pool, name)
    confirm(f"Delete schedule {name}?", yes)
    await store.delete(by, name)
    return Report({"schedule": name, "deleted": True}, [f"Deleted {name}."])


def _timetable(found: ScheduleInfo) -> list[str]:
    expression = f"{found.rule}, " if found.rule else ""
    times = [f"  {local(time, found.tz)}" for time in found.next_times]
    in_code = [f"Rule in the code: {found.code_rule}"] if found.code_rule else []
    return [f"Rule: {found.words} ({expression}{found.tz})", *in_code, *(["Next:", *times] if times else [])]
