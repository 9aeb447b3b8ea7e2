"""Commands for queues: `jobyard queues`."""

import click

from jobyard.cli.operating import Report, action_command, operator_command, table
from jobyard.cli.pauses import add_pause_commands
from jobyard.info import UNFINISHED, state_name
from jobyard.operations.objectives import get_objective
from jobyard.operations.snapshot import Snapshots
from jobyard.operations.unused_queues import unused_warning
from jobyard.operations.wording import span
from jobyard.store import actions
from jobyard.store.audit import Operator
from jobyard.store.connect.database import Pool
from jobyard.values import checks
from jobyard.values.durations import format_duration, parse_duration


@click.group()
def queues() -> None:
    """List, pause and resume queues, and set their objectives."""


@queues.command("list")
@operator_command
async def list_(pool: Pool) -> Report:
    """Every queue, with its jobs by state."""
    found = (await Snapshots(pool).take()).queues
    rows = [
        (
            queue.name,
            "paused" if queue.paused_at else "open",
            queue.workers,
            *queue.jobs.values(),
            queue.dead_letters,
            span(queue.oldest_age_seconds) if queue.oldest_age_seconds else None,
        )
        for queue in found
    ]
    headings = ("queue", "status", "workers", *map(state_name, UNFINISHED), "dead letters", "oldest")
    return Report({"items": found}, table(headings, rows, empty="No queues yet. Enqueue a job or start a worker."))


add_pause_commands(queues, "queue")


@queues.command()
@click.argument("queue")
@click.argument("within", metavar="[DURATION|default]", required=False)
@action_command
async def objective(by: Operator, queue: str, within: str | None) -> Report:
    """Show how long a queue's due jobs may wait, and how well that has been met. With a duration, set it first."""
    name, changed = checks.queue_name(queue.strip().lower()), False
    warning = unused_warning(await Snapshots(by.pool).take(), name)
    if within is not None:
        length = None if within.strip().lower() == "default" else parse_duration(within, "The objective")
        changed = await actions.set_objective(by, name, length)
    found = await get_objective(by.pool, name)
    length_words = format_duration(found.seconds) + ", the default" * found.is_default
    lines = [f"The objective of {name} is {'now ' * changed}{length_words}."]
    lines += table(("last", "started in time"), [(period, met.words) for period, met in found.met.items()], empty="")
    return Report({**vars(found), "changed": changed, "warning": warning}, [*lines, *filter(None, [warning])])
