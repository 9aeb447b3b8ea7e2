"""Joins: the statement that starts one. Its workflow settles the checkpoint, and wakes the job."""

from typing import Literal, NamedTuple
from uuid import UUID

from jobyard.errors import InvalidInput
from jobyard.store.batch import Batch
from jobyard.store.connect.database import Pool, Row
from jobyard.store.enqueue import deadline_for
from jobyard.store.new_job import not_enqueueable
from jobyard.workflow import Step, Workflow


class Joined(NamedTuple):
    """A join's checkpoint. `value` and `secrets` are JSON."""

    state: Literal["waiting", "completed", "failed"]
    value: str | None
    """The result, or an object with a `message`. If that has a `type`, the jobs completed with too large a result."""
    secrets: str | None
    workflow_id: UUID | None
    """None if the job is being cancelled, and so has started nothing."""


def batch_to_join(name: str, item: object, parent: Row | None) -> Batch:
    """The jobs of a call or a workflow, as one workflow. They inherit from `parent`, the row of the job that joins."""
    if not isinstance(item, Step):
        raise not_enqueueable(item)
    flow = item if isinstance(item, Workflow) else Workflow("chain", (item,))
    if flow.unique:
        raise InvalidInput(
            "A join needs a workflow of its own, so it cannot be unique. Make the job that joins unique."
        )
    batch = Batch([flow], following=parent)
    batch.workflows[0].name = flow.name or name
    return batch


async def start_join(pool: Pool, worker_id: int, claim: int, name: str, batch: Batch) -> Joined | None:
    """Call it within `batch.sending`, for a join that has no checkpoint yet, or whose checkpoint says `try_again`.

    Repeating it is harmless. Returns None if the worker no longer holds the job.
    """
    jobs, workflows = batch.parameters()
    [(state, value, secrets, flow)] = await pool.fetch(
        "SELECT state, CASE state WHEN 'refused' THEN value #>> '{}' ELSE value::text END, secrets, workflow_id"
        " FROM jobyard.start_join($1, $2, $3, $4, $5)",
        *(worker_id, claim, name, jobs, workflows),
        deadline=deadline_for(batch, len(jobs)),
    )
    if state == "refused":
        raise InvalidInput(value)
    if flow == batch.workflows[0].id:
        batch.count({})
    return Joined(state, value, secrets, flow and UUID(bytes=flow.bytes)) if state else None
