"""Why a waiting job is not running."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from sqlalchemy import select, tuple_

from jobyard import checks
from jobyard.info import UNFINISHED, JobInfo
from jobyard.operations.groups import in_line
from jobyard.operations.jobs import JobDetail
from jobyard.operations.reading import fetch, now
from jobyard.operations.wording import relative
from jobyard.operations.workers import list_workers
from jobyard.store.database import Pool
from jobyard.store.tables import live_job, queue


@dataclass(frozen=True)
class Wait:
    cause: str
    """`expired`, `backing_off`, `not_due`, `group_locked`, `behind`, `paused`, `no_worker`, `unknown_type`,
    `slots_busy` or, if nothing holds it back, `runnable`."""
    sentence: str
    blocker: UUID | None = None
    """The job of its group that it waits for."""


async def why_waiting(pool: Pool, job: JobDetail) -> Wait | None:
    """The first obstacle, in the order in which a job meets them. None if it is running or has finished."""
    if job.info.state not in UNFINISHED or job.info.state == "active":
        return None
    moment = await now(pool)
    return (
        _time(job.info, moment)
        or await _group(pool, job)
        or await _pause(pool, job.info, moment)
        or await _fleet(pool, job.info)
    )


def _time(job: JobInfo, moment: datetime) -> Wait | None:
    if job.expires_at and job.expires_at <= moment:
        return Wait("expired", f"It expired {relative(job.expires_at, moment)}, so no worker will start it.")
    if job.run_at <= moment:
        return None
    due = relative(job.run_at, moment)
    if job.state == "retryable":
        return Wait("backing_off", f"It is backing off after attempt {job.attempt} failed, and is due {due}.")
    return Wait("not_due", f"It is not due yet: its time comes {due}.")


async def _group(pool: Pool, job: JobDetail) -> Wait | None:
    if job.info.group is None or job.holds_group:
        return None
    other = live_job.c
    members = select(other.id, other.type, other.state).where(other.group_key == job.info.group)
    earlier = members.where(in_line(live_job), tuple_(other.run_at, other.seq) < (job.info.run_at, job.seq))
    ahead = await fetch(pool, members.where(other.holds_group, other.id != job.info.id)) or await fetch(
        pool, earlier.order_by(other.run_at, other.seq).limit(1)
    )
    if not ahead:
        return None
    blocker, kind, group = UUID(bytes=ahead[0]["id"].bytes), ahead[0]["type"], checks.shown(job.info.group)
    if ahead[0]["state"] == "discarded":
        return Wait("group_locked", f"Its group {group} is locked by a {kind} job that failed for good.", blocker)
    return Wait("behind", f"It waits for its turn in group {group}, where a {kind} job comes first.", blocker)


async def _pause(pool: Pool, job: JobInfo, moment: datetime) -> Wait | None:
    rows = await fetch(pool, select(queue.c.paused_at).where(queue.c.name == job.queue, queue.c.paused_at.is_not(None)))
    return Wait("paused", f"Its queue, {job.queue}, was paused {relative(rows[0][0], moment)}.") if rows else None


async def _fleet(pool: Pool, job: JobInfo) -> Wait:
    serving = [worker for worker in await list_workers(pool) if worker.serves(job.queue)]
    able = [worker for worker in serving if worker.knows(job.type)]
    if not serving:
        return Wait("no_worker", f"No live worker serves its queue, {job.queue}.")
    if not able:
        return Wait("unknown_type", f"No worker that serves {job.queue} knows the type {job.type}.")
    if not any(worker.has_room(job.queue) for worker in able):
        return Wait("slots_busy", f"Every slot that could run it is busy, so it waits its turn in {job.queue}.")
    return Wait("runnable", "Nothing holds it back, and a worker has room for it.")
