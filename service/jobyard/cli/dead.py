"""`jobyard dead`."""

from functools import partial
from uuid import UUID

import click

from jobyard.cli.jobs import brief, filter_flags, ids_argument
from jobyard.cli.operating import (
    Report,
    action_command,
    after_flag,
    confirm,
    each_job,
    limit_flag,
    operator_command,
    table,
    what_follows,
    yes_flag,
)
from jobyard.errors import WrongState
from jobyard.operations.dead_letters import dead_among, list_dead_letters
from jobyard.operations.jobs import JobFilter
from jobyard.operations.reading import now
from jobyard.operations.wording import count, relative
from jobyard.store import actions
from jobyard.store.audit import Operator
from jobyard.store.database import Pool


@click.group()
def dead() -> None:
    """List, retry and delete dead letters: jobs that failed for good."""


@dead.command("list")
@filter_flags
@limit_flag
@after_flag
@operator_command
async def list_(pool: Pool, limit: int, after: str | None, **wanted: str | None) -> Report:
    """Dead letters, the latest failure first."""
    found = await list_dead_letters(pool, JobFilter.typed(**wanted), after=after, limit=limit)
    moment = await now(pool)
    rows = [
        (
            job.id,
            job.type,
            job.queue,
            job.finished_at and relative(job.finished_at, moment),
            job.group if job.locks_group else None,
            brief(job.error) or job.reason,
        )
        for job in found.items
    ]
    headings = ("id", "type", "queue", "failed", "locks group", "error")
    return Report(found, [*table(headings, rows, empty="No dead letters match."), *what_follows(found)])


@dead.command()
@ids_argument
@action_command
async def retry(by: Operator, ids: tuple[str, ...]) -> Report:
    """Run dead letters again, from their first attempt."""
    still_dead = {job.id for job in await dead_among(by.pool, ids)}

    async def retry_if_dead(job_id: UUID) -> None:
        if job_id not in still_dead:
            raise WrongState(f"Job {job_id} is not a dead letter.")
        await actions.retry_job(by, job_id)

    return await each_job(ids, retry_if_dead, "Retried")


@dead.command()
@ids_argument
@yes_flag
@action_command
async def delete(by: Operator, ids: tuple[str, ...], yes: bool) -> Report:
    """Delete dead letters for good. A group that one had locked goes on without it."""
    found = await dead_among(by.pool, ids)
    if found:
        locks = sum(job.locks_group for job in found)
        unlocking = f", and unlock {count(locks, 'group')}" if locks else ""
        confirm(f"Delete {count(len(found), 'dead letter')} for good{unlocking}?", yes)
    return await each_job(ids, partial(actions.delete_dead_letter, by), "Deleted")
