"""Commands for tenants: `jobyard tenants`."""

import click

from jobyard.cli.pauses import add_pause_commands
from jobyard.cli.rankings import list_tenants, show_tenant


@click.group(commands=[list_tenants, show_tenant])
def tenants() -> None:
    """Rank, pause and resume tenants. To weigh or limit one, see `limits set`."""


add_pause_commands(tenants, "tenant")
