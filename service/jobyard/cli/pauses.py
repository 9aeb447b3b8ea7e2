"""The `pause` and `resume` commands, which are the same for queues, tenants and limit keys."""

import click

from jobyard.cli.operating import Report, action_command
from jobyard.operations.limits import get_pause
from jobyard.operations.typed_names import slip_warning, typed_name
from jobyard.operations.wording import END_REMOVED
from jobyard.store import actions
from jobyard.store.actions import Scope
from jobyard.store.audit import Operator
from jobyard.values.durations import parse_duration


def add_pause_commands(group: click.Group, scope: Scope) -> None:
    name_argument = click.argument("typed", metavar=scope.upper())
    rule = "Running ones finish. A pause in force can get longer, but not shorter."
    breaker = " It also closes its circuit breaker." if scope == "key" else ""

    @group.command(help=f"Start no more of a {scope}'s jobs. {rule}")
    @name_argument
    @click.option("--for", "length", metavar="DURATION", help="Resume by itself after this long, such as 30m.")
    @action_command
    async def pause(by: Operator, typed: str, length: str | None) -> Report:
        name = typed_name(scope, typed)
        warning = await slip_warning(by.pool, scope, name)
        before = await get_pause(by.pool, name, scope)
        changed, _ = await actions.pause(by, scope, name, None if length is None else parse_duration(length, "--for"))
        in_force = await get_pause(by.pool, name, scope)
        until = in_force.until if in_force else None
        end = f" until {until.isoformat(' ', 'seconds')}" if until else ""
        lines = [f"Paused {name}{end}." if changed else f"{name} was already paused{end}."]
        if before and before.until and not until:
            lines.append(END_REMOVED)
        if warning:
            lines.append(f"{warning} If the name is a slip, resume it.")
        return Report({scope: name, "paused": True, "until": until, "changed": changed, "warning": warning}, lines)

    @group.command(help=f"Let a paused {scope}'s jobs start again.{breaker}")
    @name_argument
    @action_command
    async def resume(by: Operator, typed: str) -> Report:
        name = typed_name(scope, typed)
        changed = await actions.resume(by, scope, name)
        line = f"Resumed {name}." if changed else f"{name} was not paused."
        return Report({scope: name, "paused": False, "changed": changed}, [line])
