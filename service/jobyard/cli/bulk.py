"""Commands for bulk actions: `jobyard bulk`, and how other commands act on every match of a filter."""

import asyncio
import signal
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, TypeVar

import click
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from jobyard.cli.operating import Report, action_command, confirm, limit_flag, operator_command, table, yes_flag
from jobyard.errors import CallbackRan
from jobyard.info import state_name
from jobyard.operations.bulk import Action, Bulk, get_bulk, list_bulks, trial_jobs, unstopped_jobs
from jobyard.operations.bulk_wording import SKIPS
from jobyard.operations.criteria import DeadCriteria, JobCriteria
from jobyard.operations.questions import failure_of, line_for, named_by
from jobyard.operations.reading import now
from jobyard.operations.selection import Subject, count_bulk
from jobyard.operations.wording import RETRY_AFTER_CALLBACK, count, relative
from jobyard.store import bulk as store
from jobyard.store.audit import Operator
from jobyard.store.connect.database import Pool
from jobyard.values.terminal import inert

T = TypeVar("T")

_LONGEST_REST = 1.0
id_argument = click.argument("bulk_id", metavar="ID", type=click.IntRange(1, 10**18))
rate_flag = click.option(
    "--rate", type=click.FloatRange(store.SLOWEST, store.FASTEST), metavar="N", help="At most so many jobs a second."
)
despite_flag = click.option(
    "--despite-callback", is_flag=True, help="Also retry workflows' steps whose failure callback has run."
)


def matching_flags(command: Callable[..., Any]) -> Callable[..., Any]:
    """For a command that takes ids, or else acts on every match of its filters."""
    for flag in (
        yes_flag,
        click.option("--dry-run", is_flag=True, help="Only count the matches."),
        click.option("--all", "everything", is_flag=True, help="Every job that it applies to, with no filter."),
        click.argument("ids", metavar="[ID]...", nargs=-1),
    ):
        command = flag(command)
    return command


def by_filter(ids: Sequence[str], wanted: JobCriteria | DeadCriteria, everything: bool, *bulk_only: object) -> bool:
    """Whether the command is about every match, and not about ids. An empty list of ids never means all."""
    for name, value in click.get_current_context().params.items():
        # An unset variable in a script must not widen the filter. A group's key is taken exactly.
        if isinstance(value, str) and name != "reason" and not (value if name == "group" else value.strip()):
            raise click.UsageError(f"--{name.replace('_', '-')} is empty. Give it a value, or leave it out.")
    filtered = everything or bool(wanted.to_json())
    if ids and (filtered or any(bulk_only)):
        raise click.UsageError("Give either ids, or filters and the flags that go with them, but not both.")
    if not (ids or filtered):
        raise click.UsageError("Say which jobs: give their ids, a filter, or --all.")
    return filtered


async def act_on_matches(
    by: Operator,
    action: Action,
    wanted: JobCriteria | DeadCriteria | Subject,
    *,
    yes: bool,
    dry_run: bool,
    trial: bool = False,
    rate: float | None = None,
    despite_callback: bool = False,
) -> Report:
    counted = replace(await count_bulk(by.pool, action, wanted, trial=trial), despite_callback=despite_callback)
    heading, said = f"{counted.title}, of {counted.about}.", await particulars(by.pool, counted)
    if not counted.planned and action != "erase":  # A name can outlast its jobs.
        nothing = f"It applies to none of {counted.about}, so nothing was changed."
        return Report(counted, [nothing, *said], failed=True) if counted.total else Report(counted, [nothing])
    plan = f"A trial runs {counted.trial_size} first, and releases only the causes that it tried."
    said = [heading, counted.meaning, *([plan] if trial else []), *said]
    if dry_run:
        return Report(counted, [*said, "This was a dry run, so nothing was changed."])
    confirm(f"{counted.title}?", yes, said)
    with _ctrl_c() as pressed:
        await store.start(by, counted.id, rate=rate, despite_callback=despite_callback)
        await _drive(by.pool, counted, pressed)
        if pressed.is_set():
            await store.stop(by, counted.id)
    return await _report(by.pool, counted.id)


async def particulars(pool: Pool, counted: Bulk) -> list[str]:
    """The lines of a question that name jobs, causes and callbacks, and then the warnings."""
    named, lines = await named_by(pool, counted), []
    if named.sample:
        lines += ["Among them:" if len(named.sample) < counted.planned else "That is:"]
        lines += (f"  {line_for(job)}" for job in named.sample)
    if named.causes:
        lines += ["By cause:", *(f"  {jobs:,}  {failure_of(job)}" for jobs, job in named.causes)]
        lines += [f"  and {count(named.more_causes, 'other cause')}"] if named.more_causes else []
    if counted.behind_callbacks:
        steps = f"{count(counted.behind_callbacks, 'step')} whose failure callback has run"
        skips = f"It skips {steps}, unless you pass --despite-callback."
        lines += [f"It includes {steps}. {RETRY_AFTER_CALLBACK}" if counted.despite_callback else skips]
        lines += (f"  {callback.sentence}" for callback in named.callbacks)
    return [*lines, *counted.warnings]


async def asking_about_callbacks(retry: Callable[..., Awaitable[T]], despite_callback: bool) -> T:
    """Only a person or the flag can overrule a callback. A script's --yes was written without knowing of it."""
    try:
        return await retry(despite_callback=despite_callback)
    except CallbackRan as refusal:
        if not (sys.stdin.isatty() and click.confirm(f"{inert(refusal.warning)} Retry anyway?", err=True)):
            raise
    return await retry(despite_callback=True)


@click.group()
def bulk() -> None:
    """Follow and stop actions on many jobs. To start one, see `jobyard dead retry` or `jobyard jobs cancel`."""


@bulk.command("list")
@limit_flag
@operator_command
async def list_(pool: Pool, limit: int) -> Report:
    """The latest bulk actions, with those under way first."""
    found, moment = await list_bulks(pool, limit=limit), await now(pool)
    rows = [
        (
            str(it.id),
            it.title,
            it.standing,
            it.done,
            it.handled - it.changed,
            it.actor,
            relative(it.started_at or moment, moment),
        )
        for it in found
    ]
    headings = ("id", "action", "state", "changed", "skipped", "by", "started")
    return Report({"items": found}, table(headings, rows, empty="No bulk actions in the last week."))


@bulk.command()
@id_argument
@operator_command
async def show(pool: Pool, bulk_id: int) -> Report:
    """How far it has got, and what it skipped."""
    report = await _report(pool, bulk_id)
    return Report(report.data, report.lines)


@bulk.command()
@id_argument
@operator_command
async def follow(pool: Pool, bulk_id: int) -> Report:
    """Drive it to its end, as any web server does. Ctrl-C leaves it under way."""
    with _ctrl_c() as pressed:
        await _drive(pool, await get_bulk(pool, bulk_id), pressed)
    return await _report(pool, bulk_id)


@bulk.command()
@id_argument
@action_command
async def stop(by: Operator, bulk_id: int) -> Report:
    """Touch no more of its jobs. What it has done stays done."""
    stopped = await store.stop(by, bulk_id)
    report = await _report(by.pool, bulk_id)
    return Report(report.data, [*([] if stopped else ["It was not under way."]), *report.lines])


@contextmanager
def _ctrl_c() -> Iterator[asyncio.Event]:
    """Ctrl-C sets the event, so that the batch in hand ends cleanly and is reported."""
    pressed, loop = asyncio.Event(), asyncio.get_running_loop()
    with ExitStack() as cleanup:
        if threading.current_thread() is threading.main_thread():
            loop.add_signal_handler(signal.SIGINT, pressed.set)
            cleanup.callback(loop.remove_signal_handler, signal.SIGINT)
        yield pressed


async def _drive(pool: Pool, action: Bulk, interrupted: asyncio.Event) -> None:
    console = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task(action.title, total=action.total)
        while not interrupted.is_set() and (rest := await store.advance(pool, action.id)) is not None:
            before, action = action, await get_bulk(pool, action.id)
            if (action.held_up and not before.held_up) or (_only_waits(action) and not _only_waits(before)):
                console.print(f"Bulk action {action.id}: {action.outcome}", markup=False, soft_wrap=True)
            doing = "Waiting for the trial" if action.state == "trial" else action.title
            progress.update(
                bar, total=action.total, completed=action.handled, description=f"{doing} (bulk action {action.id})"
            )
            await asyncio.sleep(min(rest, _LONGEST_REST))


def _only_waits(action: Bulk) -> bool:
    return action.action == "erase" and action.handled == action.total and bool(action.unstopped)


async def _report(pool: Pool, bulk_id: int) -> Report:
    action = await get_bulk(pool, bulk_id)
    lines = [f"Bulk action {action.id}: {action.outcome}"]
    if action.state in ("trial", "failed"):
        for job in await trial_jobs(pool, action):
            error = f": {job.error.type}: {job.error.message[:200]}" if job.error and job.attempt else ""
            lines.append(f"  {job.id} is {state_name(job.state)}{error}")
    lines += (f"  {job.id} is {state_name(job.state)}" for job in await unstopped_jobs(pool, action))
    for why, skipped in action.skipped.items():
        more = f" and {skipped.count - len(skipped.ids):,} more" if skipped.count > len(skipped.ids) else ""
        lines.append(f"  {SKIPS[why].capitalize()}: {' '.join(map(str, skipped.ids))}{more}")
    amiss = action.skipped or action.remaining or "completed" in action.unstopped
    return Report(action, lines, failed=action.state != "done" or bool(amiss))
