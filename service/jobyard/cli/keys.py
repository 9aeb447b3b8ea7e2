"""Commands for limit keys: `jobyard keys`."""

import click

from jobyard.cli.pauses import add_pause_commands
from jobyard.cli.rankings import list_keys, show_key


@click.group(commands=[list_keys, show_key])
def keys() -> None:
    """List, pause and resume limit keys. To limit one, see `limits set`."""


add_pause_commands(keys, "key")
