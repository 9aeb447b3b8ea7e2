"""Commands for jobs: `jobyard jobs`."""

import sys
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from functools import partial
from uuid import UUID

import click
import msgspec

from jobyard.checkpoint_info import WAIT_NAMES
from jobyard.cli.bulk import (
    act_on_matches,
    asking_about_callbacks,
    by_filter,
    despite_flag,
    matching_flags,
    particulars,
    rate_flag,
)
from jobyard.cli.checkpoints import checkpoints, retry_from_checkpoint, send, wake
from jobyard.cli.editing import copy_, edit
from jobyard.cli.enqueue import enqueue, reschedule
from jobyard.cli.erase import erase
from jobyard.cli.export import format_flag, print_export
from jobyard.cli.filters import criteria, job_flags
from jobyard.cli.logs import logs
from jobyard.cli.operating import (
    Report,
    action_command,
    after_flag,
    confirm,
    connected_command,
    each_job,
    limit_flag,
    operator_command,
    table,
    what_follows,
)
from jobyard.cli.remedies import remedy
from jobyard.cli.stack import stack
from jobyard.errors import WrongState
from jobyard.info import Failure, JobInfo, state_name
from jobyard.operations.family import family_of
from jobyard.operations.jobs import JobSummary, get_job_detail, list_jobs
from jobyard.operations.payloads import as_json
from jobyard.operations.reading import now
from jobyard.operations.selection import Ticked, count_bulk
from jobyard.operations.waiting import twin_of, why_waiting
from jobyard.operations.wording import REASONS, cancel_outcome, limit, relative
from jobyard.store import actions
from jobyard.store.audit import Operator
from jobyard.store.connect.database import Pool
from jobyard.store.jobs import get_job
from jobyard.values.durations import format_duration


def brief(error: Failure | None) -> str | None:
    text = f"{error.type}: {error.message}" if error else None
    return text[:77] + "..." if text and len(text) > 80 else text


def job_table(found: list[JobSummary], moment: datetime, *, empty: str) -> list[str]:
    rows = [
        (
            job.id,
            job.type,
            job.queue,
            WAIT_NAMES.get(job.waits_for or "") or state_name(job.state),
            job.group,
            relative(job.created_at, moment),
            brief(job.error),
        )
        for job in found
    ]
    return table(("id", "type", "queue", "state", "group", "enqueued", "last error"), rows, empty=empty)


@click.group(commands=[enqueue, edit, copy_, erase, logs, reschedule, stack, checkpoints, send, wake])
def jobs() -> None:
    """Enqueue, find, inspect, edit, retry, reschedule and cancel jobs."""


@jobs.command("list")
@job_flags
@limit_flag
@after_flag
@operator_command
async def list_(pool: Pool, limit: int, after: str | None, **wanted: str | None) -> Report:
    """Jobs, newest first."""
    found = await list_jobs(pool, await criteria(pool, wanted), after=after, limit=limit)
    return Report(
        found,
        [
            *job_table(found.items, await now(pool), empty="No match so far." if found.searched else "No jobs match."),
            *what_follows(found),
        ],
    )


@jobs.command()
@job_flags
@format_flag
@connected_command
async def export(pool: Pool, kind: str, **wanted: str | None) -> None:
    """Print every job that matches, as JSON lines or CSV. Secrets are masked."""
    await print_export(pool, await criteria(pool, wanted), kind)


@jobs.command()
@click.argument("job_id", metavar="ID")
@operator_command
async def show(pool: Pool, job_id: str) -> Report:
    """One job, with its attempts and why it waits. Secrets are masked."""
    detail = await get_job_detail(pool, job_id)
    job, wait, twin = detail.info, await why_waiting(pool, detail), await twin_of(pool, detail)
    family = await family_of(pool, job)
    figures = limit(detail.allowance.limit) if detail.allowance else None
    facts = {
        "id": job.id,
        "type": job.type,
        "queue": job.queue,
        "state": f"{job.state} (a dead letter)" if job.dead_letter else state_name(job.state),
        "why": wait.sentence if wait else REASONS.get(job.reason or "", job.reason),
        "waits for": wait and wait.blocker,
        "remedy": wait and await remedy(pool, detail, wait),
        "twin": twin and f"{twin.id}. {twin.sentence}",
        "workflow": job.workflow_id and f"{job.workflow_id}, step {detail.step}",
        "tenant": job.tenant,
        "tags": ", ".join(job.tags) or None,
        "made by": job.parent_id,
        "made": " ".join(str(each.id) for each in family.children) or None,
        "made more": f"jobyard jobs list --parent {job.id}" if family.more else None,
        "flags": ", ".join(job.flags) or None,
        "limit": f"{detail.limit_key}: {figures}" if figures else detail.limit_key,
        "progress": job.progress and f"{job.progress.fraction:.0%} {job.progress.message or ''}",
        "group": f"{job.group} (locked by this job)" if detail.locks_group else job.group,
        "worker": detail.worker,
        "enqueued": job.created_at.isoformat(" ", "seconds"),
        "due": job.run_at.isoformat(" ", "seconds"),
        "finished": job.finished_at and job.finished_at.isoformat(" ", "seconds"),
        "args": as_json(job.args, indent=0),
        "meta": as_json(job.meta, indent=0) if job.meta else None,
        "result": None if job.result is None else as_json(job.result, indent=0),
    }
    lines = [*(f"{name:<10} {value}" for name, value in facts.items() if value is not None), *_attempts(job)]
    fields = msgspec.to_builtins(job, builtin_types=[Decimal])
    del fields["changed_at"]  # It repeats one of the other times.
    more = {"locks_group": detail.locks_group, "worker": detail.worker, "limit_key": detail.limit_key}
    return Report({**fields, **more, "waiting": wait, "twin": twin}, lines)


@jobs.command()
@job_flags
@rate_flag
@despite_flag
@click.option("--from", "start", metavar="CHECKPOINT", help="First forget this checkpoint and all later ones. It asks.")
@click.option("--drop-messages", is_flag=True, help="With --from: do not receive their messages again.")
@matching_flags
@action_command
async def retry(
    by: Operator,
    ids: tuple[str, ...],
    everything: bool,
    dry_run: bool,
    yes: bool,
    rate: float | None,
    despite_callback: bool,
    start: str | None,
    drop_messages: bool,
    **given: str | None,
) -> Report:
    """Run failed, cancelled or backing-off jobs now: those with these ids, or every match."""
    wanted = await criteria(by.pool, given)
    if start is not None or drop_messages:
        if start is None or len(ids) != 1 or by_filter(ids, wanted, everything, rate):
            raise click.UsageError("To retry from a checkpoint, give one id and --from.")
        return await retry_from_checkpoint(
            by, ids[0], start, drop_messages=drop_messages, dry_run=dry_run, yes=yes, despite_callback=despite_callback
        )
    if by_filter(ids, wanted, everything, dry_run, rate):
        return await act_on_matches(
            by, "retry", wanted, yes=yes, dry_run=dry_run, rate=rate, despite_callback=despite_callback
        )

    async def retry_one(job_id: UUID) -> None:
        await asking_about_callbacks(partial(actions.retry_job, by, job_id), despite_callback)

    return await each_job(ids, retry_one, "Retried")


@jobs.command()
@job_flags
@rate_flag
@matching_flags
@action_command
async def run_now(
    by: Operator,
    ids: tuple[str, ...],
    everything: bool,
    dry_run: bool,
    yes: bool,
    rate: float | None,
    **given: str | None,
) -> Report:
    """Make scheduled or backing-off jobs due now: those with these ids, or every match."""
    wanted = await criteria(by.pool, given)
    if by_filter(ids, wanted, everything, dry_run, rate):
        return await act_on_matches(by, "run_now", wanted, yes=yes, dry_run=dry_run, rate=rate)

    async def run_if_delayed(job_id: UUID) -> None:
        if (job := await get_job(by.pool, job_id)).state not in ("scheduled", "retryable"):
            rule = "Only a scheduled or backing-off job can be run early."
            raise WrongState(f"Job {job_id} is {state_name(job.state)}. {rule}")
        await actions.retry_job(by, job_id, seen=job.changed_at)

    return await each_job(ids, run_if_delayed, "Brought forward")


@jobs.command()
@job_flags
@matching_flags
@action_command
async def cancel(
    by: Operator, ids: tuple[str, ...], everything: bool, dry_run: bool, yes: bool, **given: str | None
) -> Report:
    """Cancel waiting jobs, and tell running ones to stop: those with these ids, or every match."""
    wanted = await criteria(by.pool, given)
    if by_filter(ids, wanted, everything, dry_run):
        return await act_on_matches(by, "cancel", wanted, yes=yes, dry_run=dry_run)
    if sys.stdin.isatty():  # Only a workflow's step or a join cannot be retried afterwards. A script is not asked.
        counted = await count_bulk(by.pool, "cancel", Ticked(ids))
        if counted.makeup["steps"] or counted.makeup["joining"]:
            confirm(f"{counted.title}?", yes, await particulars(by.pool, counted))

    async def cancel_one(job_id: UUID) -> str | None:
        await actions.cancel_job(by, job_id)
        return cancel_outcome(f"Job {job_id}", (await get_job(by.pool, job_id)).state)

    return await each_job(ids, cancel_one, "Cancelled")


@jobs.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@action_command
async def activate(by: Operator, ids: tuple[str, ...]) -> Report:
    """Let jobs go that were enqueued as pending over HTTP."""
    return await each_job(ids, partial(actions.activate_job, by), "Activated")


def _attempts(job: JobInfo) -> Iterator[str]:
    for attempt in job.attempts:
        took = format_duration((attempt.finished_at - attempt.started_at).total_seconds())
        yield ""
        where = f"{attempt.worker}, release {attempt.release}" if attempt.release else attempt.worker
        yield f"Attempt {attempt.attempt}: {attempt.outcome.replace('_', ' ')} after {took} on {where}"
        if attempt.snooze_reason:
            yield f"  {attempt.snooze_reason}"
        if error := attempt.error:
            yield from (
                f"  {line}" for line in (error.traceback or f"{error.type}: {error.message}").rstrip().split("\n")
            )
