"""Operator actions on a job's checkpoints: ending a sleep, and retrying from a checkpoint."""

from datetime import datetime
from uuid import UUID

from jobyard.checkpoint_info import WAIT_NAMES
from jobyard.errors import WrongState
from jobyard.info import state_name
from jobyard.store import retry_obstacles
from jobyard.store.audit import Operator
from jobyard.store.jobs import get_job
from jobyard.values import checks


async def wake_job(by: Operator, job_id: UUID | str, name: str | None = None, *, seen: datetime | None = None) -> None:
    """End its sleeps, or the one with this name. One that began after the caller had `seen` the job goes on."""
    which = None if name is None else checks.key(name, "The checkpoint's name")
    by = await by.about_job(job_id)
    call = "jobyard.end_sleeps($1, $2, $3)"
    ended, _ = await by.act(
        "job.wake", None, call, checks.job_id(job_id), which, seen, changed="result > 0", jobs="ARRAY[$1]"
    )
    if ended:
        return
    job = await get_job(by.pool, job_id)
    if which:
        raise WrongState(f"Job {job.id} is not in that sleep now, so nothing was changed.")
    doing = "about to wake" if job.waits_for == "sleep" else WAIT_NAMES.get(job.waits_for or "")
    raise WrongState(f"Job {job.id} is {doing or state_name(job.state)}. Only a sleeping job can be woken.")


async def retry_from(
    by: Operator, job_id: UUID, number: int, name: str, *, seen: datetime, drop_messages: bool, despite_callback: bool
) -> int:
    """Returns how many checkpoints it forgot. `name` is for the audit trail, and so must be masked."""
    by = await by.about_job(job_id)
    forgotten, _ = await by.act(
        "job.retry",
        None,
        "jobyard.retry_from($1, $2, $3, $4, $5)",
        *(job_id, number, seen, drop_messages, despite_callback),
        changed="result IS NOT NULL",
        jobs="ARRAY[$1]",
        detail={"name": name, "dropped_messages": drop_messages or None},
        found="jobyard.describe_jobs(affected) - 'delayed' || jsonb_build_object('forgotten', result)",
    )
    if forgotten is None:
        await retry_obstacles.refuse_if_any(by, [job_id], despite_callback)
        raise WrongState(f"Job {job_id} has changed since you looked, so nothing was done. Look at it again.")
    return int(forgotten)
