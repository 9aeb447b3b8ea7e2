"""Retry from a checkpoint: the question that names what will run again, and the action that answers it."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from jobyard.errors import WrongState
from jobyard.info import JobInfo, state_name
from jobyard.operations.checkpoints import Shown, checkpoints_after, get_checkpoint
from jobyard.operations.wording import count
from jobyard.store import checkpoint_actions
from jobyard.store.audit import Operator
from jobyard.store.connect.database import Pool
from jobyard.store.jobs import get_job
from jobyard.values import checks

MOST_NAMED = 100
_AGAIN = {"run": "runs again", "sleep": "sleeps again", "receive": "receives again", "join": "makes its jobs again"}
_FROM = """
    SELECT count(*), count(*) FILTER (WHERE kind = 'run'), count(*) FILTER (WHERE kind = 'sleep'),
           count(*) FILTER (WHERE kind = 'join'), count(*) FILTER (WHERE acted_on),
           count(*) FILTER (WHERE kind = 'receive' AND state = 'completed'),
           count(*) FILTER (WHERE (SELECT state = 'failed' FROM jobyard.workflow WHERE id = workflow_id)),
           min(workflow_id::text) FILTER (WHERE (SELECT rested_at IS NULL FROM jobyard.workflow WHERE id = workflow_id))
    FROM jobyard.checkpoint WHERE job_id = $1 AND number >= $2"""


@dataclass(frozen=True)
class RetryPlan:
    job_id: UUID
    type: str
    seen: datetime
    """The job's `changed_at`. A job that can be retried gains no checkpoint without changing that."""
    start: Shown
    named: list[Shown]
    """The first of the checkpoints that are forgotten."""
    total: int
    runs: int
    sleeps: int
    joins: int
    acted_on: int
    messages: int
    failed_joins: int

    @property
    def question(self) -> str:
        return f"Retry {self.type} …{self.job_id.hex[-8:]} from {checks.shown(self.start.name)}?"

    @property
    def summary(self) -> str:
        before = self.start.number - 1
        kept = f" The {count(before, 'checkpoint')} before that {'stays' if before == 1 else 'stay'}." if before else ""
        return f"It forgets {count(self.total, 'checkpoint')} for good, and is then due.{kept}"

    @staticmethod
    def again(checkpoint: Shown) -> str:
        return _AGAIN[checkpoint.kind]

    @property
    def warning(self) -> str | None:
        """For the case that a plain retry is there to prevent."""
        if not self.acted_on:
            return None
        first = next((checks.shown(each.name) for each in self.named if each.acted_on), "a later checkpoint")
        return (
            f"The handler has acted on a timeout or failure at {first}. This time it may go another way, "
            "such as shipping an order that it has refunded."
        )

    def consequences(self, drop_messages: bool = False) -> Iterator[str]:
        if self.runs:
            yield (
                "What its functions did is not undone. They get the same idempotency keys as before, "
                "so a service that knows a key may not repeat the work."
            )
        if self.messages:
            took = f"{count(self.messages, 'message')} that it took at these checkpoints"
            yield f"It drops the {took}, and waits for new ones." if drop_messages else f"It gets again the {took}."
        if self.sleeps:
            yield "A sleep starts over, and so does a timeout."
        if self.joins:
            yield "A join makes all of its jobs anew, even those that completed."
        if self.failed_joins:
            yield f"It cancels {count(self.failed_joins, 'failed join')}, whose dead letters then cannot be retried."

    def lines(self, drop_messages: bool) -> list[str]:
        """All of it, for a terminal or an API."""
        listed = [f"  {checks.shown(each.name)} {self.again(each)}" for each in self.named]
        listed += [f"  and {self.total - len(self.named):,} more"] * (self.total > len(self.named))
        return [self.summary, *listed, *filter(None, [self.warning]), *self.consequences(drop_messages)]


def can_retry(job: JobInfo) -> bool:
    """As in `retry_jobs`, but for what a workflow may have against it."""
    ended = job.state in ("cancelled", "discarded")
    return job.dead_letter or job.state in ("retryable", "scheduled") or (ended and job.workflow_id is None)


async def plan_retry(pool: Pool, job_id: UUID | str, checkpoint: int | str) -> RetryPlan:
    """It changes nothing. The checkpoint is given by its number or its name."""
    job = await get_job(pool, job_id)
    if not can_retry(job):
        first = "" if job.finished_at or job.workflow_id else " Cancel it first."
        raise WrongState(
            f"Job {job.id} is {state_name(job.state)}. Only a dead letter, a delayed job, or a cancelled or expired "
            f"one outside a workflow can be retried from a checkpoint.{first}"
        )
    start = await get_checkpoint(pool, job.id, checkpoint)
    named = (await checkpoints_after(pool, job.id, start.number - 1, MOST_NAMED)).items
    [(*counts, going)] = await pool.fetch(_FROM, job.id, start.number)
    if going:
        raise WrongState(
            "Jobs that it joined can still run, and would do so beside the new ones. "
            f"Wait until workflow {going} has ended, or cancel that first."
        )
    return RetryPlan(job.id, job.type, job.changed_at, start, named, *counts)


async def carry_out(by: Operator, plan: RetryPlan, *, drop_messages: bool, despite_callback: bool) -> int:
    """Returns how many checkpoints were forgotten. Raises `WrongState` if the job has changed since the plan."""
    return await checkpoint_actions.retry_from(
        by,
        plan.job_id,
        plan.start.number,
        plan.start.name,
        seen=plan.seen,
        drop_messages=drop_messages and plan.messages > 0,
        despite_callback=despite_callback,
    )
