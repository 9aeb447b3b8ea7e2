"""Entry point of the command line. It finds the subcommands, and prints each of jobyard's errors as one line."""

from collections.abc import Callable
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import click

from jobyard.errors import JobyardError
from jobyard.version import VERSION

# Each is imported only when it is used, so a worker loads neither SQLAlchemy nor the web server.
_OWN = {
    "config": "jobyard.cli.config:config",
    "audit": "jobyard.cli.audit:audit",
    "bulk": "jobyard.cli.bulk:bulk",
    "dead": "jobyard.cli.dead:dead",
    "doctor": "jobyard.cli.doctor:doctor",
    "groups": "jobyard.cli.groups:groups",
    "incidents": "jobyard.cli.incidents:incidents",
    "jobs": "jobyard.cli.jobs:jobs",
    "keys": "jobyard.cli.keys:keys",
    "limits": "jobyard.cli.limits:limits",
    "migrate": "jobyard.cli.migrate:migrate",
    "queues": "jobyard.cli.queues:queues",
    "schedules": "jobyard.cli.schedules:schedules",
    "status": "jobyard.cli.status:status",
    "tenants": "jobyard.cli.tenants:tenants",
    "tokens": "jobyard.cli.tokens:tokens",
    "types": "jobyard.cli.types:types",
    "users": "jobyard.cli.users:users",
    "worker": "jobyard.cli.worker:worker",
    "workers": "jobyard.cli.workers:workers",
    "workflows": "jobyard.cli.workflows:workflows",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*_OWN, *entry_points(group="jobyard.commands").names})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _OWN:
            found = [EntryPoint(cmd_name, _OWN[cmd_name], "jobyard.commands")]
        else:
            found = list(entry_points(group="jobyard.commands", name=cmd_name))
        return found[0].load() if found else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except JobyardError as error:
            raise click.ClickException(str(error)) from None


@click.group(
    "jobyard",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(VERSION)
@click.pass_obj
def main(once_loaded: Callable[[], None] | None) -> None:
    """Background jobs for Python on PostgreSQL. To look around, run: jobyard demo"""
    if once_loaded:
        once_loaded()
