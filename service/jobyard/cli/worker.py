"""`jobyard worker`."""

from contextlib import closing
from typing import Any

import click

from jobyard import settings
from jobyard.cli.flags import masking_flags, setting_flags, url_flag
from jobyard.cli.loading import load_worker
from jobyard.cli.running import run_until_signalled, set_up_telemetry
from jobyard.telemetry.endpoint import Endpoint
from jobyard.worker.config import SETTINGS


@click.command()
@click.argument("target", metavar="MODULE:WORKER")
@click.option("--once", is_flag=True, help="Run what is due, then exit.")
@url_flag
@setting_flags(*SETTINGS, settings.METRICS_HOST, settings.METRICS_PORT)
@masking_flags
def worker(
    target: str, once: bool, database_url: str | None, metrics_host: str | None, metrics_port: int | None, **given: Any
) -> None:
    """Run jobs until SIGTERM or SIGINT. A second signal cuts the grace period short.

    SIGUSR1 makes the worker quiet: it finishes its jobs and claims no more, until SIGUSR2.
    """
    loaded = load_worker(target)
    loaded.configure(database_url, **given)
    set_up_telemetry()
    host, port = settings.METRICS_HOST.get(metrics_host), settings.METRICS_PORT.find(metrics_port)
    with closing(Endpoint(loaded, host, port)):
        run_until_signalled(loaded, once=once)
