"""Obstacles to retrying a workflow's step: a cancelled workflow, or a failure that has been acted on.

`retry_jobs` enforces both. This puts them into words, for a refusal or a question.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from jobyard.errors import CallbackRan, WrongState
from jobyard.store.audit import Operator
from jobyard.store.connect.database import Pool

NOT_UNDONE = "A retry takes the workflow on as if the step had never failed, and does not undo what was done about it."
_STANDING = {
    "completed": "has already run",
    "running": "has been released",
    "failed": "has run, and failed",
    "cancelled": "was cancelled, but may have run",
    "joined": "that had joined it was told so, and may have acted on that",
}
_HOW_TO_INSIST = {
    "python": "pass despite_callback=True",
    "cli": "pass --despite-callback",
    "api": 'send "despite_callback": true',
    "console": "confirm that, and press the button again",
}
_CALLBACKS = """
    SELECT c.job_id, c.type, c.state, min(j.type), count(*) - 1
    FROM jobyard.live_job j JOIN jobyard.workflow w ON w.id = j.workflow_id, jobyard.failure_answers(w.id, j.step) c
    WHERE j.id = ANY ($1) AND j.state = 'discarded' AND w.state <> 'cancelled'
    GROUP BY 1, 2, 3 ORDER BY 1 LIMIT 5"""
_CANCELLED = """
    SELECT id FROM jobyard.live_job
    WHERE id = ANY ($1) AND jobyard.retry_obstacle(workflow_id, step) = 'workflow_cancelled' LIMIT 1"""
_DEADLINE = 60.0


@dataclass(frozen=True)
class Callback:
    """An `on_failure` callback that has been released, or a job that has handled the failure of its join.

    A callback with several jobs is given by its first.
    """

    job_id: UUID
    type: str | None
    """None for a job that history has dropped."""
    state: str
    """A callback's, or else `joined`."""
    failed_type: str
    """That of a step which it answered."""
    others: int
    """How many more of the steps that were asked about it answered."""

    @property
    def sentence(self) -> str:
        others = f" and {self.others:,} more" if self.others else ""
        role = "the job" if self.state == "joined" else "the failure callback"
        named = " ".join(filter(None, (role, self.type, f"(…{self.job_id.hex[-8:]})")))
        return f"{self.failed_type}{others} failed, and {named} {_STANDING[self.state]}."


async def callbacks_run(pool: Pool, ids: Sequence[UUID]) -> list[Callback]:
    """The first few callbacks that stand in the way of retrying these jobs."""
    rows = await pool.fetch(_CALLBACKS, list(ids), deadline=_DEADLINE) if ids else []
    return [Callback(UUID(bytes=job_id.bytes), *rest) for job_id, *rest in rows]


async def of_cancelled_workflow(pool: Pool, ids: Sequence[UUID]) -> UUID | None:
    """One of these jobs that has outlived its workflow, if any has."""
    found: UUID | None = await pool.value(_CANCELLED, list(ids), deadline=_DEADLINE)
    return found


async def refuse_if_any(by: Operator, ids: Sequence[UUID], despite_callback: bool) -> None:
    if job_id := await of_cancelled_workflow(by.pool, ids):
        raise WrongState(
            f"Job {job_id} is a step of a cancelled workflow, so it cannot run again. "
            "Delete it, and enqueue the work anew if it is still wanted."
        )
    if not despite_callback and (callbacks := await callbacks_run(by.pool, ids)):
        named = " ".join(callback.sentence for callback in callbacks)
        raise CallbackRan(f"{named} {NOT_UNDONE}", f"Nothing was changed. To retry anyway, {_HOW_TO_INSIST[by.via]}.")
