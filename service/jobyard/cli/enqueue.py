"""Commands that add or move a job: `jobyard jobs enqueue` and `jobyard jobs reschedule`."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from typing import Any

import click

from jobyard.cli.operating import Report, action_command
from jobyard.errors import DuplicateJob, InvalidInput
from jobyard.limit import Limit
from jobyard.operations import enqueueing
from jobyard.operations.declared import Doubt, declared_type
from jobyard.operations.job_rows import get_row
from jobyard.operations.payloads import Payloads, as_json
from jobyard.operations.reading import now
from jobyard.retry import Retry
from jobyard.store import actions
from jobyard.store.audit import Operator
from jobyard.store.connect.database import Pool
from jobyard.store.jobs import get_job
from jobyard.store.results import wait_for_result
from jobyard.unique import Unique
from jobyard.values import checks, exact_json
from jobyard.values.durations import parse_duration
from jobyard.values.instants import parse_instant
from jobyard.values.terminal import inert

_TIME = "such as '2030-01-31 09:00 Europe/Oslo', 2030-01-31T08:00Z or 'in 2 hours'"


def _duration_flag(flag: str, advice: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return click.option(
        flag,
        metavar="DURATION",
        help=advice,
        callback=lambda _context, _flag, text: None if text is None else parse_duration(text, flag),
    )


delay_flag = _duration_flag("--delay", "How long from now it is due, such as 30s or '2 days'.")
run_at_flag = click.option("--run-at", metavar="TIME", help=f"When it is due, {_TIME}.")


def doubt_flags(command: Callable[..., Any]) -> Callable[..., Any]:
    command = click.option("--despite-duplicate", is_flag=True, help="Go ahead though a job has its unique key.")(
        command
    )
    return click.option("--no-check", is_flag=True, help="Do not check the arguments against the type.")(command)


@click.command()
@click.argument("job_type", metavar="TYPE")
@click.argument("args", default="{}")
@click.option("--queue", help="Its queue. Default: its type's, or else default.")
@click.option("--priority", type=int, help="From -100 to 100. Higher runs first.")
@delay_flag
@run_at_flag
@click.option("--expires-at", metavar="TIME", help="After this, no attempt starts.")
@_duration_flag("--timeout", "How long one attempt may take.")
@click.option("--max-attempts", type=int, help="How many attempts there are in all.")
@click.option("--tenant", help="Whom it is for. The tenants of a queue share it fairly.")
@click.option("--group", help="Jobs of one group run one at a time, in order.")
@click.option("--lock-on-failure/--no-lock-on-failure", default=None, help="Its final failure stops its group.")
@click.option("--unique/--no-unique", default=None, help="Add nothing if an unfinished job has this type and ARGS.")
@click.option("--unique-key", metavar="KEY", help="The same, by a key of your own.")
@click.option("--on-conflict", metavar="ACTION", help="ignore, reject, replace, replace_keep_time or append.")
@click.option("--limit-key", metavar="KEY", help="The key of a limit that it shares with other jobs.")
@click.option("--break-after", type=int, metavar="N", help="Open that key's breaker after so many failures in a row.")
@click.option("--flag", "flags", multiple=True, help="A label by which workers can leave it. May be repeated.")
@click.option("--tag", "tags", multiple=True, help="A label by which it is found. May be repeated.")
@click.option("--meta", metavar="JSON", help="An object that travels with the job.")
@click.option("--restart-after-crash/--no-restart-after-crash", default=None, help="Whether a crash runs it again.")
@click.option("--wait", is_flag=True, help="Wait for the job, and print its result. Fails if the job does.")
@_duration_flag("--wait-timeout", "Wait, but no longer than this. The job goes on.")
@doubt_flags
@action_command
async def enqueue(
    by: Operator, job_type: str, args: str, wait: bool, wait_timeout: timedelta | None, **given: Any
) -> Report:
    """Add a job, and print its id. ARGS is a JSON object, or - to read one from standard input.

    If a live worker declares the type, ARGS is checked against it, and the type's own options are the defaults.
    """
    pool, typed = by.pool, exact_json.read_object(text_of(args), "ARGS")
    if wait_timeout is not None:
        checks.duration(wait_timeout, "--wait-timeout")
    declared = await declared_type(pool, job_type)
    with overruled(given) as despite:
        options = await read_options(pool, given, declared.newest.options.get("unique"))
        sent = await enqueueing.enqueue_job(by, declared, typed, options, despite=despite)
    if sent.outcome == "rejected":
        raise DuplicateJob(sent.id)
    caution([*(enqueueing.gaps(declared) if declared.by_worker else ()), *sent.cautions])

    answer = {"id": sent.id, "outcome": sent.outcome}
    if sent.outcome != "inserted":
        click.echo(f"Job {sent.id} has the same unique key, so none was added ({sent.outcome}).", err=True)
    if not wait and wait_timeout is None:
        return Report(answer, [str(sent.id)])
    click.echo(f"Waiting for job {sent.id} in queue {sent.queue}.", err=True)
    await wait_for_result(pool, sent.id, wait_timeout)
    shown = Payloads(await get_row(pool, sent.id))["result"]
    return Report({**answer, "result": shown}, [as_json(shown, indent=0)])


@click.command()
@click.argument("job_id", metavar="ID")
@delay_flag
@run_at_flag
@action_command
async def reschedule(by: Operator, job_id: str, delay: timedelta | None, run_at: str | None) -> Report:
    """Give a waiting job a new due time."""
    if (delay is None) == (run_at is None):
        raise click.UsageError("Say when the job is due, with either --delay or --run-at.")
    moment = None if run_at is None else parse_instant(run_at, "--run-at", await now(by.pool))
    await actions.reschedule_job(by, job_id, moment, delay)
    moved = await get_job(by.pool, job_id)
    return Report(
        {"id": moved.id, "run_at": moved.run_at},
        [f"Job {moved.id} is due at {moved.run_at.isoformat(' ', 'seconds')}."],
    )


def text_of(args: str) -> str | bytes:
    return sys.stdin.buffer.read(exact_json.MOST_TYPED + 1) if args == "-" else args


def caution(sentences: Iterable[str]) -> None:
    for sentence in sentences:
        click.echo(inert(sentence), err=True)


@contextmanager
def overruled(given: dict[str, Any]) -> Iterator[list[str]]:
    """Gives the doubts that `doubt_flags` overrule, and names the flag for any other that is raised."""
    try:
        despite = [name for name in ("duplicate", "late", "checkpoints") if given.get(f"despite_{name}")]
        yield despite + ["check", "masks"] * given["no_check"]
    except Doubt as doubt:
        flag = "--no-check" if doubt.about == "check" else f"--despite-{doubt.about}"
        raise InvalidInput(f"{doubt} To go ahead anyway, pass {flag}.") from None


async def read_options(pool: Pool, given: dict[str, Any], declared: object = None) -> dict[str, Any]:
    """Only those that were given, so that the others are inherited. `declared` is the type's unique policy."""
    options = {name: value for name, value in given.items() if value not in (None, ())}
    del options["no_check"], options["despite_duplicate"]
    for name, flag in (("run_at", "--run-at"), ("expires_at", "--expires-at")):
        if name in options:
            options[name] = parse_instant(options[name], flag, await now(pool))
    if "queue" in options:
        options["queue"] = options["queue"].strip().lower()
    if "meta" in options:
        exact_json.read_object(options["meta"], "--meta")
        options["meta"] = json.loads(options["meta"].removeprefix("\ufeff"))
    if "max_attempts" in options:
        options["retry"] = Retry(max_attempts=options.pop("max_attempts"))
    if "limit_key" in options:
        options["limit"] = Limit(options.pop("limit_key"), break_after=options.pop("break_after", None))
    elif "break_after" in options:
        raise InvalidInput("--break-after is for a limit key's circuit breaker. Give the key with --limit-key.")
    if options.get("unique") or "unique_key" in options or "on_conflict" in options:
        policy = declared if isinstance(declared, Unique) else Unique()
        policy = Unique(options.pop("unique_key")) if "unique_key" in options else policy
        action = options.pop("on_conflict", policy.on_conflict).strip().lower().replace("-", "_")
        options["unique"] = replace(policy, on_conflict=action, items=policy.items if action == "append" else None)
    return options
