"""Commands for limit keys: `jobyard keys`."""

import click

from jobyard.cli.pauses import add_pause_commands


@click.group()
def keys() -> None:
    """Pause and resume limit keys. To limit one, see `limits set`."""


add_pause_commands(keys, "key")
