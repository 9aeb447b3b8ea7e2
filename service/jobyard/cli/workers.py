"""`jobyard workers`."""

import click

from jobyard.cli.operating import Report, operator_command, table
from jobyard.operations.reading import now
from jobyard.operations.wording import relative
from jobyard.operations.workers import list_workers
from jobyard.store.database import Pool


@click.group()
def workers() -> None:
    """List the workers. To start one, see `jobyard worker`."""


@workers.command("list")
@operator_command
async def list_(pool: Pool) -> Report:
    """Live workers, then those that left in the last hour."""
    found, moment = await list_workers(pool), await now(pool)
    rows = [
        (
            worker.name,
            "stalled" if worker.stalled else worker.state,
            f"{worker.busy}/{worker.concurrency}",
            relative(worker.heartbeat_at, moment),
            worker.version,
            ", ".join(worker.queues),
        )
        for worker in found
    ]
    empty = "No workers. Start one with: jobyard worker MODULE:WORKER"
    return Report(
        {"items": found}, table(("worker", "state", "busy", "heartbeat", "version", "queues"), rows, empty=empty)
    )
