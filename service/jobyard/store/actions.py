"""Operator actions on queues, jobs, groups and workers, for the client, the console, the CLI and the API.

Whatever an action changes goes into the audit trail in the same transaction.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Literal, TypeAlias
from uuid import UUID

from jobyard.errors import InvalidInput, NotFound, WrongState
from jobyard.info import state_name
from jobyard.limit import Limit
from jobyard.store import retry_obstacles
from jobyard.store.audit import Operator
from jobyard.store.connect.database import Pool
from jobyard.store.jobs import get_job
from jobyard.values import checks

Scope: TypeAlias = Literal["queue", "key", "tenant"]
"""What can be paused or limited."""

_LONG_DEADLINE = 600.0
_WHAT_RETRIES = "Only a dead letter, a delayed job, or a cancelled or expired one outside a workflow can be retried."
_LOCK = "SELECT id FROM jobyard.live_job WHERE group_key = $1 AND holds_group AND state = 'discarded'"
# A running job that had already been told to stop is not a change.
_NEWLY_CANCELLED = """ARRAY(
    SELECT unnest(result)
    EXCEPT SELECT id FROM jobyard.live_job WHERE id = ANY (result) AND cancel_requested_at IS NOT NULL)"""
_BACKLOG = """
    SELECT id FROM jobyard.live_job
    WHERE group_key = $1 AND NOT holds_group AND waits_for IS NULL AND finished_at IS NULL"""
_CANCELLED_IN_GROUP = f"jobyard.cancelled_among(ARRAY({_BACKLOG}))"
_WITH_KEY = """
    SELECT id FROM jobyard.live_job WHERE unique_key = ANY (ARRAY(
        SELECT * FROM jobyard.keys_to_search(jobyard.keys_of(json_populate_record(
            NULL::jobyard.new_job, coalesce($2::json, json_build_object('unique_key', $1::text)))))))"""


async def pause(
    by: Operator, scope: Scope, name: str, duration: timedelta | None = None, *, seen: datetime | None = None
) -> tuple[bool, float | None]:
    """Pause until it is resumed, or for `duration`. A pause in force can get longer, but never shorter.

    Returns whether that changed anything, and in how many seconds the pause ends, if it does. A pause that is newer
    than what the caller has `seen` stays as it is.
    """
    name = checked_name(scope, name)
    seconds = None if duration is None else checks.duration(duration, "The duration", zero=False).total_seconds()
    outcome, lasts, _ = await by.act(
        f"{scope}.pause",
        name,
        "jobyard.start_pause($1, $2, $3, $4, $5, $6)",
        *(scope, name, seconds, by.name, by.reason, seen),
        changed="outcome IN ('paused', 'changed')",
        found="jsonb_build_object('seconds', lasts, 'in_force', nullif(outcome = 'changed', false))",
    )
    if outcome == "stale":
        raise WrongState(f"{name} was already paused, since you looked. That pause stays as it is.")
    return outcome != "unchanged", lasts


async def resume(by: Operator, scope: Scope, name: str, *, seen: datetime | None = None) -> bool:
    """Returns False if it was not paused. A pause that is newer than what the caller has `seen` stays."""
    name = checked_name(scope, name)
    resumed, _ = await by.act(f"{scope}.resume", name, "jobyard.end_pause($1, $2, $3)", scope, name, seen)
    if resumed is None:
        raise WrongState(f"{name} has been paused anew since you looked, so it stays paused. Read why, then resume it.")
    return bool(resumed)


def checked_name(scope: Scope, name: object) -> str:
    if scope == "key":
        return checks.key(name, "A limit's key")
    return checks.queue_name(name) if scope == "queue" else checks.tenant(name)


async def retry_job(
    by: Operator, job_id: UUID | str, *, seen: datetime | None = None, despite_callback: bool = False
) -> None:
    """Raises `NotFound` or `WrongState` if it does not apply, as do the next two.

    A caller that has looked at the job passes its `changed_at` as `seen`, and is then safe from a stale view.
    """
    ids = [checks.job_id(job_id)]
    by = await by.about_job(job_id)
    if await _apply(by, "job.retry", "jobyard.retry_jobs($1, $2, $3)", ids, seen, despite_callback):
        return
    await retry_obstacles.refuse_if_any(by, ids, despite_callback)
    job = await get_job(by.pool, job_id)
    stale = seen and job.changed_at > seen
    rule = "That has happened since you looked, so nothing was changed." if stale else _WHAT_RETRIES
    raise WrongState(f"Job {job.id} is {state_name(job.state)}. {rule}")


async def cancel_job(by: Operator, job_id: UUID | str) -> None:
    by = await by.about_job(job_id)
    if not await _apply(by, "job.cancel", "jobyard.cancel_jobs($1)", [checks.job_id(job_id)], jobs=_NEWLY_CANCELLED):
        raise await _refusal(by.pool, job_id, "Only an unfinished job can be cancelled.")


async def delete_dead_letter(by: Operator, job_id: UUID | str) -> None:
    by = await by.about_job(job_id)
    if not await _apply(by, "job.delete", "jobyard.delete_dead_letters($1)", [checks.job_id(job_id)]):
        raise await _refusal(by.pool, job_id, "Only a dead letter can be deleted.")


async def reschedule_job(by: Operator, job_id: UUID | str, run_at: datetime | None, delay: timedelta | None) -> None:
    if (run_at is None) == (delay is None):
        raise InvalidInput("Say when the job is due, with either run_at or delay.")
    seconds = None if delay is None else checks.duration(delay, "delay").total_seconds()
    due = run_at and checks.instant(run_at, "run_at")
    by = await by.about_job(job_id)
    answer, _ = await by.act(
        "job.reschedule",
        None,
        "jobyard.reschedule_job($1, $2, $3)",
        *(checks.job_id(job_id), due, seconds),
        changed="result = 'moved'",
        jobs="ARRAY[$1]",
        detail={"run_at": due, "delay": seconds},
    )
    if answer == "expires":
        raise await _refusal(by.pool, job_id, "It would expire before that time. Choose an earlier one.")
    if answer == "suspended":
        raise await _refusal(by.pool, job_id, "Its handler waits, so it has no due time. Wake it, or send its message.")
    if answer is None:
        raise await _refusal(by.pool, job_id, "Only a waiting job can be rescheduled.")


async def set_limit(
    by: Operator, scope: Scope, limit: Limit, *, weight: float | None = None, seen: Sequence[float | None] | None = None
) -> bool:
    """A limit with no figures removes the one that was set. Returns False if that changed nothing.

    Only a tenant has a `weight`, and only a key has a breaker. A caller that has `seen` the concurrency, the rate and
    the period, and maybe after them the weight and `break_after`, replaces no others.
    """
    name, per = checked_name(scope, limit.key), limit.per.total_seconds()
    if weight is not None and scope != "tenant":
        raise InvalidInput(f"Only a tenant has a weight, and {name} is a {scope}.")
    if limit.break_after is not None and scope != "key":
        raise InvalidInput(f"Only a limit key has a circuit breaker, and {name} is a {scope}.")
    detail = {
        "concurrency": limit.concurrency,
        "rate": limit.rate,
        "per": limit.rate and per,
        "weight": None if weight is None else checks.weight(weight),
        "break_after": limit.break_after,
    }
    changed, _ = await by.act(
        f"{scope}.limit" if any(detail.values()) else f"{scope}.unlimit",
        name,
        "jobyard.set_limit($1, $2, $3, $4, $5, $6, $7, $8)",
        *(scope, name, limit.concurrency, limit.rate, per, seen, weight, limit.break_after),
        detail=detail,
    )
    if changed is None:
        raise WrongState("That limit has been changed since you looked, so it stays as it now is.")
    return bool(changed)


async def set_objective(by: Operator, queue: str, within: timedelta | None, *, seen: float | None = None) -> bool:
    """Say how long a queue's due jobs may wait, or with None go back to the default. False if that changed nothing.

    A caller that has `seen` so many seconds, or 0 for the default, replaces no other objective.
    """
    name, seconds = checks.queue_name(queue), None if within is None else within.total_seconds()
    if seconds is not None and not 1 <= seconds <= 30 * 86400:
        raise InvalidInput("The objective must be from 1 second to 30 days.")
    call = "jobyard.set_objective($1, $2, $3)"
    changed, _ = await by.act("queue.objective", name, call, name, seconds, seen, detail={"seconds": seconds})
    if changed is None:
        raise WrongState("That objective has been changed since you looked, so it stays as it now is.")
    return bool(changed)


async def quiet_worker(by: Operator, worker_id: int, quiet: bool, *, seen: datetime | None = None) -> bool:
    """A quiet worker finishes its jobs and claims no more. Returns False if it was that way already.

    One that has been quieted since the caller had `seen` it stays quiet.
    """
    changed, name, _ = await by.act(
        "worker.quiet" if quiet else "worker.resume",
        str(worker_id),
        "jobyard.quiet_worker($1, $2, $3)",
        *(worker_id, quiet, seen),
        changed="changed",
        found="jsonb_build_object('name', name)",
    )
    if name is None:
        raise NotFound(f"There is no live worker {worker_id}. To see those that are, run: jobyard workers list")
    if changed is None:
        raise WrongState(f"{name} has been quieted anew since you looked, so it stays quiet.")
    return bool(changed)


async def dismiss_worker(by: Operator, worker_id: int) -> bool:
    """Tell an HTTP worker to finish its jobs and end. Returns False if it is not live, or has been told."""
    call, named = "jobyard.dismiss_worker($1)", "jsonb_build_object('name', result)"
    row = await by.act("worker.terminate", str(worker_id), call, worker_id, changed="result IS NOT NULL", found=named)
    return row[0] is not None


async def set_bound(by: Operator, queue: str, max_depth: int, warning_threshold: float) -> bool:
    """Have the queue refuse HTTP producers at that many unfinished jobs, or with 0 never. False if it did already."""
    name, call = checks.queue_name(queue), "jobyard.set_bound($1, $2, $3)"
    row = await by.act("queue.bound", name, call, name, max_depth, warning_threshold, detail={"max_depth": max_depth})
    return bool(row[0])


async def activate_job(by: Operator, job_id: UUID | str) -> None:
    by = await by.about_job(job_id)
    call = "jobyard.activate_job($1)"
    if not (await by.act("job.activate", None, call, checks.job_id(job_id), jobs="ARRAY[$1]"))[0]:
        raise await _refusal(by.pool, job_id, "Only a job that was enqueued as pending can be activated.")


async def cancel_by_key(by: Operator, key: str | None, request: str | None) -> list[UUID]:
    """Takes an explicit key, or a `NewJob` as JSON."""
    by = await by.about_jobs(_WITH_KEY, key, request)
    return await _apply(by, "job.cancel", "jobyard.cancel_by_key($1, $2)", key, request, jobs=_NEWLY_CANCELLED)


async def unlock_group(
    by: Operator,
    group: str,
    *,
    retry: bool,
    culprit: UUID | str | None = None,
    seen: datetime | None = None,
    despite_callback: bool = False,
) -> UUID:
    """Retry or skip the job that locked a group, and return its id.

    A caller that names the `culprit` is safe from a stale view: another job's lock is left alone. So is
    one that was taken again after the time when it was `seen`.
    """
    expected = None if culprit is None else checks.job_id(culprit)
    by = await by.about_jobs(_LOCK, checks.key(group, "group"))
    found, _ = await by.act(
        "group.retry" if retry else "group.skip",
        checks.key(group, "group"),
        "jobyard.unlock_group($1, $2, $3, $4, $5)",
        *(group, retry, expected, seen, despite_callback),
        changed="result IS NOT NULL",
        jobs="ARRAY[result]",
    )
    if found is None:
        if retry and (lock := await by.pool.value(_LOCK, group)) and expected in (None, lock):
            await retry_obstacles.refuse_if_any(by, [lock], despite_callback)
        holder = f" by job {expected}" if expected else ""
        again = ", or has locked again since you looked" if seen else ""
        raise WrongState(f"Group {checks.shown(group)} is not locked{holder}{again}, so nothing was changed.")
    return UUID(bytes=found.bytes)


async def cancel_backlog(
    by: Operator, group: str, *, up_to_seq: int | None = None, most: int | None = None, most_steps: int | None = None
) -> int:
    """Cancel the jobs that wait for their turn in a group, and return how many. A lock stays.

    A caller that has shown a count passes it as `most`, with the last job's `up_to_seq`, to spare later arrivals.
    Steps of workflows end for good, so it also passes how many of those it has shown.
    """
    by = await by.about_jobs(_BACKLOG, checks.key(group, "group"))
    cancelled, _ = await by.act(
        "group.cancel_backlog",
        checks.key(group, "group"),
        "jobyard.cancel_backlog($1, $2, $3, $4)",
        *(group, up_to_seq, most, most_steps),
        changed="result > 0",
        jobs=_CANCELLED_IN_GROUP,
        deadline=_LONG_DEADLINE,
    )
    if cancelled is None:
        raise WrongState("More jobs have joined the backlog since it was counted, so nothing was changed. Ask again.")
    return int(cancelled)


async def _apply(by: Operator, action: str, call: str, *args: object, jobs: str = "result") -> list[UUID]:
    return _ids((await by.act(action, None, call, *args, changed=f"cardinality({jobs}) > 0", jobs=jobs))[0])


def _ids(from_driver: Iterable[UUID]) -> list[UUID]:
    return [UUID(bytes=job_id.bytes) for job_id in from_driver]


async def _refusal(pool: Pool, job_id: UUID | str, rule: str) -> WrongState:
    job = await get_job(pool, job_id)
    return WrongState(f"Job {job.id} is {state_name(job.state)}. {rule}")
