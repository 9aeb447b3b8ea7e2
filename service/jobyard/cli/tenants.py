"""Commands for tenants: `jobyard tenants`."""

import click

from jobyard.cli.pauses import add_pause_commands


@click.group()
def tenants() -> None:
    """Pause and resume tenants. To weigh or limit one, see `limits set`."""


add_pause_commands(tenants, "tenant")
