"""Outcomes of attempts, and the statements that write them.

Each write names the worker and the claim, so it changes nothing once the job has gone to another worker.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec

from jobyard.events import EventName
from jobyard.info import Failure
from jobyard.retry import Retry, names_of
from jobyard.store.batch import NewWorkflow
from jobyard.store.connect import user_transaction
from jobyard.store.connect.database import Connection, Pool, Row
from jobyard.store.new_job import NewJob
from jobyard.values.durations import format_duration
from jobyard.values.secret_paths import Path

_SETTLE = (
    "SELECT claim, state FROM jobyard.settle_attempts($1,"
    " ARRAY(SELECT o FROM json_populate_recordset(NULL::jobyard.outcome, $2) o))"
)
_COMPLETE_WITHIN = (
    "SELECT CAST(jobyard.complete_job(CAST(CAST($1 AS text) AS json), users_transaction => true) AS text)"
)
_TAKEN_BACK = """
    SELECT (state, attempt, crashes, worker)
           IS DISTINCT FROM ('completed', $2::integer, $3::integer, (SELECT name FROM jobyard.worker WHERE id = $4))
    FROM jobyard.any_job WHERE id = $1"""


@dataclass(slots=True)
class Outcome:
    """How an attempt ended, other than by completing. Mirrors the SQL type of that name."""

    outcome: Literal["failed", "timed_out", "snoozed", "waited", "interrupted", "cancelled", "unstarted"]
    delay: float | None = None
    reason: str | None = None
    error: Failure | None = None
    max_attempts: int | None = None
    snooze_reason: str | None = None
    pause_key_for: float | None = None
    unfit_flag: str | None = None
    """The worker could not take the arguments. The job fails only if no worker with other code is left to try."""
    checkpoints: list[str] | None = None
    """The names of those that the job waits for. After a failure, of those that its next attempt tries again."""

    @classmethod
    def snoozed(cls, delay: float, reason: str | None, *, whole_key: bool) -> "Outcome":
        return cls("snoozed", delay=delay, snooze_reason=reason, pause_key_for=delay if whole_key else None)

    def event(self, state: str | None) -> EventName | None:
        """What to count and announce once it is written. `state` is the job's new state, if that is known."""
        if self.outcome == "unstarted":
            return None
        if "cancelled" in (state, self.outcome):
            return "job.cancelled"
        if self.unfit_flag and state == "available":
            return "job.interrupted"
        if self.error:
            return "job.failed" if self.reason else "job.retrying"
        if self.outcome == "waited":
            return "job.waiting"
        return "job.snoozed" if self.outcome == "snoozed" else "job.interrupted"


def rescue_event(state: str) -> EventName:
    """What to announce for a job that was taken back from a worker, and is now in this state."""
    return "job.failed" if state == "discarded" else "job.rescued"


def retry_or_give_up(policy: Retry, number: int, outcome: Outcome, kinds: set[str]) -> Outcome:
    """Give a failed attempt's outcome the delay before the next one or the reason why there is none, and return it."""
    if not policy.allows_named(kinds):
        outcome.reason = "not_retryable"
    elif number >= (policy.max_attempts or 1):
        outcome.reason = "exhausted"
    else:
        outcome.delay = policy.delay_after(number).total_seconds()
    return outcome


def completion_refused() -> Outcome:
    """The work is done, so the job must not run again."""
    message = "The handler completed, but the database refused to record that. Do not run it again."
    return Outcome("failed", reason="not_retryable", error=Failure("CompletionRefused", message))


def timed_out(policy: Retry, number: int, timeout: float, traceback: str | None = None) -> Outcome:
    failure = Failure("TimeoutError", f"The attempt ran past its timeout of {format_duration(timeout)}.", traceback)
    return retry_or_give_up(policy, number, Outcome("timed_out", error=failure), names_of(TimeoutError))


class Completion(msgspec.Struct, kw_only=True):
    """One job's completion, with its follow-ups. Mirrors the argument of `complete_job`."""

    worker_id: int = msgspec.field(name="worker")
    claim: int
    started: float
    """Seconds after the claim."""
    duration: float
    result: str | None
    trace_id: str | None
    note: str | None
    jobs: list[NewJob]
    workflows: list[NewWorkflow] | None
    lease_ms: int
    secrets: dict[str, list[Path]] | None = None
    """For `declare_secrets`, if the result has some that its annotation does not declare."""

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()


async def complete(
    connection: Connection | Pool,
    worker_id: int,
    *,
    claims: Sequence[int],
    started: Sequence[float],
    durations: Sequence[float],
    results: Sequence[str | None],
    trace_ids: Sequence[str | None],
    notes: Sequence[str | None],
) -> list[int]:
    """Complete jobs, and return the claims that were refused. `started` is in seconds after the claim."""
    optional = (values if any(values) else [] for values in (results, trace_ids, notes))
    sql = "SELECT jobyard.complete_jobs($1, $2, $3, $4, $5, $6, $7)"
    [(refused,)] = await connection.fetch(sql, worker_id, claims, started, durations, *optional)
    return list(refused)


async def settle(connection: Connection, worker_id: int, outcomes: Sequence[dict[str, object]]) -> dict[int, str]:
    """Each outcome has fields of the SQL type of that name. Returns the job's new state for each accepted claim."""
    return dict(await connection.fetch(_SETTLE, worker_id, msgspec.json.encode(outcomes).decode()))


async def complete_within(conn: object, schema: str, completion: str) -> bool:
    """Write a `Completion` inside the user's transaction. Returns False if it was refused."""
    [(accepted,)] = await user_transaction.fetch(conn, schema, _COMPLETE_WITHIN, completion)
    return bool(accepted == "true")


async def try_to_complete(pool: Pool, completion: str, deadline: float, *, deferring: bool) -> bool | None:
    """Write a `Completion`. Returns False if it was refused, and None if it must be sent again later.

    With `deferring` it waits for no producer, because the follow-ups are left for the promoter to enqueue.
    """
    sql = "SELECT jobyard.try_complete_job($1, $2)"
    accepted: bool | None = await pool.value(sql, completion, deferring, deadline=deadline)
    return accepted


async def was_taken_back(pool: Pool, worker_id: int, job: Row) -> bool:
    """For a job that the worker had claimed and has no more: whether anything but its own completion ended that."""
    return bool(await pool.value(_TAKEN_BACK, job["id"], job["attempt"], job["crashes"], worker_id))
