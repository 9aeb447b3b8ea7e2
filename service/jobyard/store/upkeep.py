"""Statements of the promoter, the rescuer and the pruner. Any number of processes may send them at once."""

import logging
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

import msgspec

from jobyard.info import Failure
from jobyard.store.audit import Operator, local_actor
from jobyard.store.connect.database import Pool, Row
from jobyard.telemetry.dead_letters import report_dead_letter
from jobyard.values.durations import format_duration

log = logging.getLogger("jobyard")


class Advance(NamedTuple):
    due_in: float | None
    """Seconds until there is more to do."""
    moved: bool
    failed: list[tuple[UUID, str, str, Failure | None]]
    """The id, queue, type and last error of each job that became a dead letter."""
    any_steps: bool
    """Whether `advance_workflows` has work."""
    any_limits: bool
    """Whether `advance_limits` has work."""
    any_lapsed: bool
    """Whether an HTTP worker's lease has run out."""
    any_deferred: bool
    """Whether `enqueue_deferred` has work."""


class Rescued(NamedTuple):
    """A job that was taken back from a lost worker, with its new state."""

    job_id: UUID
    queue: str
    type: str
    state: str


async def advance_jobs(pool: Pool, to_expire: int, to_release: int, turns: int) -> Advance:
    """Expire late jobs, release those that are due, and pass groups' turns on: at most so many of each."""
    sql = "SELECT * FROM jobyard.advance_jobs($1, $2, $3)"
    [(due_in, moved, failed, *more)] = await pool.fetch(sql, to_expire, to_release, turns)
    dead = [
        (UUID(job_id), queue, kind, msgspec.json.decode(error or "null", type=Failure | None))
        for job_id, queue, kind, error in failed or ()
    ]
    return Advance(due_in, moved, dead, *more)


async def enqueue_deferred(pool: Pool, most: int) -> bool:
    """Enqueue follow-ups that stopping workers left, those of `most` jobs. Returns whether it enqueued any."""
    return bool(await pool.value("SELECT jobyard.enqueue_deferred($1)", most))


async def advance_workflows(pool: Pool, after: UUID | None, budget: int) -> tuple[UUID | None, bool]:
    """Do one batch. Returns the workflow to go on after, if any is left, and whether anything moved."""
    [(last, moved)] = await pool.fetch("SELECT * FROM jobyard.advance_workflows($1, $2)", after, budget)
    return last, moved


async def advance_limits(
    pool: Pool, most_keys: int, at_once: bool, look_back: float | None
) -> tuple[float | None, bool]:
    """Returns the seconds until a limit has room again, and whether a worker may have gained a job."""
    sql = "SELECT * FROM jobyard.advance_limits($1, $2, $3)"
    [(room_in, moved)] = await pool.fetch(sql, most_keys, at_once, look_back)
    return room_in, moved


async def rescue_as_worker(pool: Pool, worker_id: int, most: int) -> list[Rescued]:
    """The worker's own heartbeats show that it has not been cut off itself."""
    return taken_back(await pool.fetch("SELECT * FROM jobyard.rescue_jobs($1, NULL, NULL, $2)", worker_id, most))


async def rescue_as_server(pool: Pool, in_touch_from: datetime, in_touch_to: datetime, most: int) -> list[Rescued]:
    """The caller says, by `real_time`, for how long it has been in steady touch with the database."""
    sql = "SELECT * FROM jobyard.rescue_jobs(NULL, $1, $2, $3)"
    return taken_back(await pool.fetch(sql, in_touch_from, in_touch_to, most))


def taken_back(rows: Iterable[Row]) -> list[Rescued]:
    """It logs the dead letters among them, because not every caller has a worker left to tell."""
    rescued = [Rescued(UUID(bytes=job_id.bytes), *rest) for job_id, *rest in rows]
    for job in rescued:
        if job.state == "discarded":
            what = "was held by a worker that ended or was lost, and may have run"
            report_dead_letter(job.job_id, job.type, job.queue, what, kind="WorkerLost")
    return rescued


async def real_time(pool: Pool) -> datetime:
    """The database's time as workers' leases use it. A test cannot move it."""
    now: datetime = await pool.value("SELECT clock_timestamp()")
    return now


async def roll_up_stats(pool: Pool) -> None:
    await pool.fetch("SELECT jobyard.roll_up_stats()")


async def prune_history(pool: Pool) -> bool:
    """Returns whether `prune_types` or `prune_checkpoints` may have work."""
    return bool(await pool.value("SELECT jobyard.prune_history()"))


async def prune_bulks(pool: Pool) -> None:
    await pool.fetch("SELECT jobyard.prune_bulks()")


async def prune_unique_keys(pool: Pool, most: int) -> bool:
    """Returns whether there may be more, as the next ones do."""
    return bool(await pool.value("SELECT jobyard.prune_unique_keys($1)", most))


async def prune_types(pool: Pool, most: int) -> bool:
    return bool(await pool.value("SELECT jobyard.prune_types($1)", most))


async def prune_checkpoints(pool: Pool, most: int) -> bool:
    return bool(await pool.value("SELECT jobyard.prune_checkpoints($1)", most))


async def prune_workflows(pool: Pool, most: int) -> bool:
    return bool(await pool.value("SELECT jobyard.prune_workflows($1)", most))


async def prune_audit(pool: Pool, most: int) -> bool:
    return bool(await pool.value("SELECT jobyard.prune_audit($1)", most))


async def prune_reports(pool: Pool, most: int) -> bool:
    return bool(await pool.value("SELECT jobyard.prune_reports($1)", most))


async def prune_logs(pool: Pool, most: int) -> bool:
    return bool(await pool.value("SELECT jobyard.prune_logs($1)", most))


async def set_retention(pool: Pool, seconds: float) -> None:
    """Save a worker's setting for the whole database. A change is logged and audited."""
    was, _ = await Operator(pool, local_actor(), "python").act(
        *("history.keep", None, "jobyard.set_retention($1)", seconds),
        changed="result IS NOT NULL",
        detail={"seconds": seconds},
        found="jsonb_build_object('was', result)",
    )
    if was is not None:
        log.warning(
            "This worker changed the retention of finished jobs from %s to %s, for the whole database.",
            *map(format_duration, (was, seconds)),
        )


async def set_type_retention(pool: Pool, job_type: str, seconds: float | None) -> None:
    """The same for one job type. With None it goes back to the general retention."""
    changed, _, _ = await Operator(pool, local_actor(), "python").act(
        *("history.keep_type", job_type, "jobyard.set_type_retention($1, $2)", job_type, seconds),
        changed="changed",
        detail={"seconds": seconds},
        found="jsonb_build_object('was', was)",
    )
    if changed:
        now = "the general one" if seconds is None else format_duration(seconds)
        log.warning("This worker changed the retention of %s to %s, for the whole database.", job_type, now)
