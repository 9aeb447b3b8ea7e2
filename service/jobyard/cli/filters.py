"""Flags that choose jobs, for every command that lists them or acts on them."""

from collections.abc import Callable
from typing import Any

import click

from jobyard.cli.operating import time_flags
from jobyard.info import STATES, state_name
from jobyard.operations.backlog import WAITS
from jobyard.operations.criteria import JobCriteria
from jobyard.operations.reading import now
from jobyard.store.connect.database import Pool

_Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _filter(flag: str, metavar: str, advice: str) -> _Decorator:
    """A repeat is refused. Keeping only the last would change what a bulk action takes."""

    def only(_context: click.Context, _flag: click.Parameter, given: tuple[str, ...]) -> str | None:
        if len(set(given)) > 1:
            raise click.UsageError(f"{flag} takes one value. Run the command once for each.")
        return given[0] if given else None

    return click.option(flag, metavar=metavar, help=advice, multiple=True, callback=only)


def _together(*flags: _Decorator) -> _Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for flag in reversed(flags):
            command = flag(command)
        return command

    return decorate


_SHARED = _together(
    _filter("--queue", "NAME", "Only this queue."),
    _filter("--type", "NAME", "Only this job type."),
    _filter("--group", "KEY", "Only this group."),
    _filter("--tag", "TAG", "Only those with exactly this tag."),
    _filter("--tenant", "NAME", "Only those of this tenant."),
    _filter("--limit-key", "KEY", "Only those with this limit key."),
    _filter("--parent", "ID", "Only those that this job made."),
    _filter("--worker", "NAME", "Only those that this worker has run. With its id, those that it holds now."),
    _filter("--release", "NAME", "Only those with an attempt under this release."),
    _filter("--search", "TEXT", "A whole field, as in order=42, or part of an id, type, group, tag, error or value."),
)
job_flags = _together(
    _filter("--state", "STATE", f"One of: {', '.join(map(state_name, STATES))}."),
    _SHARED,
    _filter("--waiting", "HOW", f"Only those that wait in this way: {', '.join(WAITS)}."),
    _filter("--message", "NAME", "Only those that wait for a message of this name."),
    time_flags("Only those enqueued"),
    time_flags("Only those completed", "completed-"),
    time_flags("Only those with an attempt that failed", "failed-"),
    time_flags("Only running jobs that were claimed", "claimed-"),
    time_flags("Only those taken back from a lost worker", "crashed-"),
    _filter("--cause", "FINGERPRINT", "Only unfinished jobs and dead letters whose last failure had this cause."),
)
subject_flags = _together(
    _filter("--tenant", "NAME", "Every job of exactly this tenant."),
    _filter("--tag", "TAG", "Every job with exactly this tag."),
)
dead_flags = _together(
    _SHARED,
    time_flags("Only those that failed for good"),
    _filter("--fingerprint", "TEXT", "Only those with this cause. See `jobyard dead causes`."),
    click.option("--locks", is_flag=True, help="Only those that lock a group."),
)


async def criteria(pool: Pool, given: dict[str, Any]) -> JobCriteria:
    return JobCriteria.typed(await now(pool), **given)
