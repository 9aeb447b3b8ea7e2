"""What an operator can do to queues, jobs and groups. The client, the console and the CLI all come here."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Literal
from uuid import UUID

from jobyard import checks
from jobyard.errors import InvalidInput, NotFound, WrongState
from jobyard.info import JobInfo
from jobyard.limit import Limit
from jobyard.store.database import Pool

_LONG_DEADLINE = 600.0
_WHAT_RETRIES = "Only a dead letter, a delayed job, or a cancelled or expired one outside a workflow can be retried."


async def get_job(pool: Pool, job_id: UUID | str) -> JobInfo:
    rows = await pool.fetch("SELECT * FROM jobyard.any_job WHERE id = $1", checks.job_id(job_id))
    if not rows:
        raise NotFound(
            f"There is no job {checks.job_id(job_id)}. "
            "It may have been deleted, be past retention, or be in a transaction that has not committed."
        )
    return JobInfo.from_row(rows[0])


async def pause_queue(pool: Pool, queue: str) -> bool:
    """Returns False if the queue was already paused."""
    return bool(await pool.value("SELECT jobyard.pause_queue($1, true)", checks.queue_name(queue)))


async def resume_queue(pool: Pool, queue: str) -> bool:
    """Returns False if the queue was not paused."""
    return bool(await pool.value("SELECT jobyard.pause_queue($1, false)", checks.queue_name(queue)))


async def retry_jobs(pool: Pool, ids: Iterable[UUID | str]) -> list[UUID]:
    """Returns the jobs that it applied to, as do the next two. The others are left alone."""
    return await _apply(pool, "SELECT jobyard.retry_jobs($1)", ids)


async def cancel_jobs(pool: Pool, ids: Iterable[UUID | str]) -> list[UUID]:
    return await _apply(pool, "SELECT jobyard.cancel_jobs($1)", ids)


async def delete_dead_letters(pool: Pool, ids: Iterable[UUID | str]) -> list[UUID]:
    return await _apply(pool, "SELECT jobyard.delete_dead_letters($1)", ids)


async def retry_job(pool: Pool, job_id: UUID | str) -> None:
    """Raises `NotFound` or `WrongState` if it does not apply, as do the next two."""
    if not await retry_jobs(pool, [job_id]):
        raise await _refusal(pool, job_id, _WHAT_RETRIES)


async def cancel_job(pool: Pool, job_id: UUID | str) -> None:
    if not await cancel_jobs(pool, [job_id]):
        raise await _refusal(pool, job_id, "Only an unfinished job can be cancelled.")


async def delete_dead_letter(pool: Pool, job_id: UUID | str) -> None:
    if not await delete_dead_letters(pool, [job_id]):
        raise await _refusal(pool, job_id, "Only a dead letter can be deleted.")


async def reschedule_job(pool: Pool, job_id: UUID | str, run_at: datetime | None, delay: timedelta | None) -> None:
    if (run_at is None) == (delay is None):
        raise InvalidInput("Say when the job is due, with either run_at or delay.")
    seconds = None if delay is None else checks.duration(delay, "delay").total_seconds()
    sql = "SELECT jobyard.reschedule_job($1, $2, $3)"
    verdict = await pool.value(sql, checks.job_id(job_id), run_at and checks.instant(run_at, "run_at"), seconds)
    if verdict == "expires":
        raise await _refusal(pool, job_id, "It would expire before that time. Choose an earlier one.")
    if verdict is None:
        raise await _refusal(pool, job_id, "Only a waiting job can be rescheduled.")


async def set_limit(pool: Pool, scope: Literal["queue", "key"], limit: Limit) -> None:
    """A limit with no figures removes the one that was set."""
    name = checks.queue_name(limit.key) if scope == "queue" else limit.key
    await pool.fetch("SELECT jobyard.set_limit($1, $2, $3, $4, $5)", scope, name, *limit.to_json().values())


async def quiet_worker(pool: Pool, worker_id: int, quiet: bool) -> None:
    """A quiet worker finishes its jobs and claims no more."""
    if not await pool.value("SELECT jobyard.quiet_worker($1, $2)", worker_id, quiet):
        raise NotFound(f"There is no live worker {worker_id}. To see those that are, run: jobyard workers list")


async def cancel_by_key(pool: Pool, key: str | None, unique_by: str | None) -> list[UUID]:
    return _ids(await pool.value("SELECT jobyard.cancel_by_key($1, $2)", key, unique_by))


async def unlock_group(pool: Pool, group: str, *, retry: bool, culprit: UUID | str | None = None) -> UUID:
    """Retry or skip the job that locked a group, and return its id.

    A caller that names the `culprit` is safe from a stale view: another job's lock is left alone.
    """
    expected = None if culprit is None else checks.job_id(culprit)
    found = await pool.value("SELECT jobyard.unlock_group($1, $2, $3)", checks.key(group, "group"), retry, expected)
    if found is None:
        by = f" by job {expected}" if expected else ""
        raise WrongState(f"Group {checks.shown(group)} is not locked{by}, so nothing was changed.")
    return UUID(bytes=found.bytes)


async def cancel_backlog(pool: Pool, group: str, *, up_to_seq: int | None = None) -> int:
    """Cancel the jobs that wait for their turn in a group, and return how many. A lock stays."""
    sql = "SELECT jobyard.cancel_backlog($1, $2)"
    return int(await pool.value(sql, checks.key(group, "group"), up_to_seq, deadline=_LONG_DEADLINE))


async def _apply(pool: Pool, sql: str, ids: Iterable[UUID | str]) -> list[UUID]:
    return _ids(await pool.value(sql, [checks.job_id(job_id) for job_id in ids]))


def _ids(from_driver: Iterable[UUID]) -> list[UUID]:
    return [UUID(bytes=job_id.bytes) for job_id in from_driver]


async def _refusal(pool: Pool, job_id: UUID | str, rule: str) -> WrongState:
    job = await get_job(pool, job_id)
    return WrongState(f"Job {job.id} is {job.state}. {rule}")
