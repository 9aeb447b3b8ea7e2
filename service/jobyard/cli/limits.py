"""Commands for limits: `jobyard limits`."""

import click

from jobyard.cli.operating import Report, action_command, after_flag, limit_flag, operator_command, table, what_follows
from jobyard.limit import Limit
from jobyard.operations.limits import figures, list_limits, typed_limit, typed_weight
from jobyard.operations.typed_names import slip_warning, typed_name
from jobyard.store import actions
from jobyard.store.actions import Scope
from jobyard.store.audit import Operator
from jobyard.store.connect.database import Pool

scope_argument = click.argument("scope", type=click.Choice(["queue", "tenant", "key"], case_sensitive=False))


@click.group()
def limits() -> None:
    """Limit a queue, a tenant or a key across all workers."""


@limits.command("list")
@limit_flag
@after_flag
@operator_command
async def list_(pool: Pool, limit: int, after: str | None) -> Report:
    """The limits that operators have set, but not those that jobs carry."""
    found = await list_limits(pool, after=after, limit=limit)
    rows = [(each.scope, each.name, each.words) for each in found.items]
    return Report(found, [*table(("scope", "name", "limit"), rows, empty="No limits are set."), *what_follows(found)])


@limits.command("set")
@scope_argument
@click.argument("name")
@click.option("--concurrency", metavar="N", help="How many may run at once.")
@click.option("--rate", metavar="N", help="How many may start in any stretch as long as --per.")
@click.option("--per", metavar="DURATION", help="The rate's period. Default: 1s.")
@click.option("--weight", metavar="N", help="A tenant's share of the starts, beside other tenants. Default: 1.")
@click.option("--break-after", metavar="N", help="Open a key's circuit breaker after so many failures in a row.")
@action_command
async def set_(by: Operator, scope: Scope, name: str, weight: str | None, **typed: str | None) -> Report:
    """Set a limit, in place of any earlier one. A key's wins over the figures that its jobs carry."""
    if typed["per"] and not typed["rate"]:
        raise click.UsageError("--per is the period of --rate, and does nothing without it.")
    share = typed_weight(weight)
    limit = typed_limit(typed_name(scope, name), **typed, weighted=share is not None)
    warning = await slip_warning(by.pool, scope, limit.key)
    changed = await actions.set_limit(by, scope, limit, weight=share)
    words = figures(limit.concurrency, limit.rate, limit.per.total_seconds(), share, limit.break_after)
    line = f"The {scope} {limit.key} {'is now' if changed else 'was already'} limited to {words}."
    lines = [line, f"{warning} If the name is a slip, remove the limit."] if warning else [line]
    stored = {**limit.to_json(), "weight": share} if scope == "tenant" else limit.to_json()
    return Report({"scope": scope, "name": limit.key, **stored, "changed": changed, "warning": warning}, lines)


@limits.command()
@scope_argument
@click.argument("name")
@action_command
async def remove(by: Operator, scope: Scope, name: str) -> Report:
    """Remove a limit. A key's jobs go back to the figures that they carry."""
    name = typed_name(scope, name)
    changed = await actions.set_limit(by, scope, Limit(name))
    line = f"Removed the limit of {scope} {name}." if changed else f"The {scope} {name} had no limit set."
    return Report({"scope": scope, "name": name, "changed": changed}, [line])
