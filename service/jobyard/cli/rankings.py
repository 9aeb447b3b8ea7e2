"""Commands that show tenants and limit keys: `list` and `show`, under `jobyard tenants` and `jobyard keys`."""

from datetime import datetime

import click

from jobyard.cli.operating import Report, limit_flag, operator_command, table
from jobyard.operations import wording
from jobyard.operations.key_ranking import Key, describe_key, rank_keys
from jobyard.operations.reading import now
from jobyard.operations.tenants import ORDERS, Tenant, get_tenant, rank_tenants
from jobyard.operations.wording import count, relative, span
from jobyard.store.connect.database import Pool

_search_flag = click.option("--search", metavar="TEXT", help="Only those whose names hold this, in any letter case.")
_TENANT = ("running", "backlog", "held back", "oldest wait", "share", "failures", "dead letters")
_KEY = ("state", "limit", "running", "in line", "oldest wait")


@click.command("list")
@click.option(
    "--by",
    type=click.Choice(list(ORDERS), case_sensitive=False),
    default="backlog",
    show_default=True,
    help="What to rank by.",
)
@_search_flag
@limit_flag
@operator_command
async def list_tenants(pool: Pool, by: str, search: str | None, limit: int) -> Report:
    """Rank tenants by their waiting jobs, oldest wait, share of the work or failures."""
    ranking = await rank_tenants(pool, search, limit)
    found = ranking.by(by)
    rows = [(each.name, *_of_tenant(each), _controls(each)) for each in found]
    lines = table(("tenant", *_TENANT, "controls"), rows, empty="No such tenant has jobs, a pause or a limit.")
    if found:
        lines += _period(ranking.at, ranking.since), *_more(ranking.total - len(found))
    return Report({"items": found, "total": ranking.total, "since": ranking.since}, lines)


@click.command("show")
@click.argument("name")
@operator_command
async def show_tenant(pool: Pool, name: str) -> Report:
    """One tenant: its jobs, its recent work, its pause and its limit."""
    detail = await get_tenant(pool, name)
    tenant = detail.tenant
    facts = {
        "tenant": tenant.name,
        "paused": tenant.pause and wording.pause(tenant.pause, detail.at),
        "limit": tenant.limit and tenant.limit.words,
        **dict(zip(_TENANT, _of_tenant(tenant), strict=True)),
    }
    rows = [
        (it.type, it.queue, it.running, it.backlog, it.unfinished, _wait(it.oldest_wait_seconds)) for it in detail.types
    ]
    types = table(
        ("type", "queue", "running", "backlog", "in all", "oldest wait"), rows, empty="It has no unfinished jobs."
    )
    return Report(detail, [*_facts(facts), _period(detail.at, detail.since), "", *types])


@click.command("list")
@_search_flag
@limit_flag
@operator_command
async def list_keys(pool: Pool, search: str | None, limit: int) -> Report:
    """Limit keys: open breakers first, then pauses, then the longest lines."""
    ranking = await rank_keys(pool, search, limit)
    rows = [(key.name, *_of_key(key), key.breaker and key.breaker.last_error) for key in ranking.keys]
    lines = table(("key", *_KEY, "last error"), rows, empty="No such key has jobs, a pause or a limit.")
    return Report({"items": ranking.keys, "total": ranking.total}, [*lines, *_more(ranking.total - len(rows))])


@click.command("show")
@click.argument("name")
@operator_command
async def show_key(pool: Pool, name: str) -> Report:
    """One limit key: its line, its pause and its breaker."""
    key, moment = await describe_key(pool, name), await now(pool)
    facts = {"key": key.name, **dict(zip(_KEY, _of_key(key), strict=True))}
    facts["paused"] = key.pause and wording.pause(key.pause, moment)
    if breaker := key.breaker:
        then = (
            wording.next_probe(breaker.next_probe_at, moment)
            if breaker.opened_at
            else f"It opens at {breaker.break_after:,}."
        )
        facts["breaker"] = f"{count(breaker.failures, 'attempt')} in a row failed. {then}"
        facts["last error"] = f"{breaker.last_error} ({relative(breaker.failed_at, moment)}, job {breaker.job_id})"
    return Report(key, _facts(facts))


def _of_tenant(it: Tenant) -> tuple[object, ...]:
    wait, share = _wait(it.oldest_wait_seconds), wording.share(it.share) if it.share else None
    return it.running, it.backlog, it.paused + it.limited, wait, share, it.failures, it.dead_letters


def _controls(tenant: Tenant) -> str | None:
    return "; ".join(["paused"] * bool(tenant.pause) + ([tenant.limit.words] if tenant.limit else [])) or None


def _of_key(key: Key) -> tuple[object, ...]:
    return key.state, key.words or None, key.running, key.in_line, _wait(key.oldest_wait_seconds)


def _wait(seconds: float) -> str | None:
    return span(seconds) if seconds else None


def _facts(facts: dict[str, object]) -> list[str]:
    shown = {name: f"{value:,}" if isinstance(value, int) else value for name, value in facts.items()}
    return [f"{name:<13} {value}" for name, value in shown.items() if value is not None]


def _period(at: datetime, since: datetime) -> str:
    return f"The share of the work and the failures are of the last {span((at - since).total_seconds())}."


def _more(left: int) -> list[str]:
    return [f"There are {left:,} more. Raise --limit, or use --search."] if left > 0 else []
