"""`jobyard queues`."""

import click

from jobyard.cli.operating import Report, action_command, operator_command, table
from jobyard.info import UNFINISHED
from jobyard.operations.snapshot import Snapshots
from jobyard.operations.wording import span
from jobyard.store import actions
from jobyard.store.audit import Operator
from jobyard.store.database import Pool


@click.group()
def queues() -> None:
    """List, pause and resume queues."""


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
    headings = ("queue", "status", "workers", *UNFINISHED, "dead", "oldest")
    return Report({"items": found}, table(headings, rows, empty="No queues yet. Enqueue a job or start a worker."))


@queues.command()
@click.argument("queue")
@action_command
async def pause(by: Operator, queue: str) -> Report:
    """Start no more of a queue's jobs. Running ones finish."""
    name = queue.strip().lower()
    known = name in {found.name for found in (await Snapshots(by.pool).take()).queues}
    changed = await actions.pause_queue(by, name)
    lines = [f"Paused {name}." if changed else f"{name} was already paused."]
    if not known:
        lines.append("No job or worker has used that queue yet. If the name is a slip, resume it.")
    return Report({"queue": name, "paused": True, "changed": changed}, lines)


@queues.command()
@click.argument("queue")
@action_command
async def resume(by: Operator, queue: str) -> Report:
    """Let a paused queue's jobs start again."""
    name = queue.strip().lower()
    changed = await actions.resume_queue(by, name)
    line = f"Resumed {name}." if changed else f"{name} was not paused."
    return Report({"queue": name, "paused": False, "changed": changed}, [line])
