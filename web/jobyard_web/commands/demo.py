"""Command that runs a sample workload: `jobyard demo`."""

import asyncio
import logging
import os
from datetime import timedelta
from typing import Any

import click

from jobyard.processes.local_postgres import PrivateCluster
from jobyard.settings import RETENTION, config_file
from jobyard.store.connect.database import Database
from jobyard_web.commands.local import LocalYard, local_flags
from jobyard_web.commands.scratch import scratch_folder

# The data is thrown away, so it need not survive a crash, and it should take little room.
_POSTGRES = {"fsync": "off", "shared_buffers": "32MB", "min_wal_size": "32MB", "max_wal_size": "64MB"}
_RETENTION = timedelta(hours=1)
_GREETING = (
    "Sample jobs are running, and some fail on purpose. Find the dead letters and the locked group, and retry them.\n"
    "One job has hung: see where it waits. Two orders wait for your approval. The day of history is made up.\n"
    "Ctrl-C stops everything and removes the data."
)


@click.command()
@local_flags
def demo(**flags: Any) -> None:
    """Run sample jobs and the console on a temporary PostgreSQL, with a made-up day of history.

    It ignores JOBYARD_DATABASE_URL, DATABASE_URL and any settings file, and keeps finished jobs for an hour.
    """
    # A file's queues and schedules are for the user's own jobs.
    config_file.use(os.devnull)
    # Retention is saved in the database, so the sample worker, which can run on any, does not set it.
    flags["retention"] = RETENTION.find(flags["retention"]) or _RETENTION
    # Jobs fail all day here. The console shows that, and the terminal keeps the address in sight.
    logging.getLogger("jobyard").addFilter(lambda record: record.module != "outcome")
    samples = logging.getLogger("jobyard_web.demo")
    samples.addHandler(logging.NullHandler())
    samples.propagate = False
    with scratch_folder() as folder:
        cluster = PrivateCluster(folder, settings=_POSTGRES)
        LocalYard(cluster, lambda _: _GREETING, samples=_make_up_a_past).run("jobyard_web.demo:worker", flags)


def _make_up_a_past(database: Database) -> None:
    # Importing the sample worker reads settings, so it waits until the file has been ruled out.
    from jobyard_web.demo.past import make_up

    asyncio.run(make_up(database))
