"""Command that erases a tenant's or a tag's jobs: `jobyard jobs erase`."""

import click

from jobyard.cli.bulk import act_on_matches
from jobyard.cli.filters import subject_flags
from jobyard.cli.operating import Report, action_command, yes_flag
from jobyard.operations.selection import Subject
from jobyard.store.audit import Operator


@click.command()
@subject_flags
@click.option("--dry-run", is_flag=True, help="Only count the jobs.")
@yes_flag
@action_command
async def erase(by: Operator, tenant: str | None, tag: str | None, dry_run: bool, yes: bool) -> Report:
    """Remove a tenant's or a tag's jobs in any state, and their data, from every table. This cannot be undone."""
    if (tenant is None) == (tag is None):
        raise click.UsageError("Say whose jobs to erase, with either --tenant or --tag.")
    return await act_on_matches(by, "erase", Subject.of(tenant, tag), yes=yes, dry_run=dry_run)
