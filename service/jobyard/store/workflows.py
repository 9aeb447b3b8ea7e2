"""Workflows: reading, retrying and cancelling one."""

from datetime import datetime
from uuid import UUID

import msgspec

from jobyard.errors import NotFound, WrongState
from jobyard.info import StepInfo, WorkflowInfo
from jobyard.store import retry_obstacles
from jobyard.store.audit import Operator
from jobyard.store.connect.database import Pool, Row
from jobyard.values import checks

_GET = """
    SELECT name, jobyard.workflow_state(id), created_at, finished_at,
           CASE state WHEN 'completed' THEN jobyard.step_result(id, 0) END AS result,
           (SELECT json_agg(s ORDER BY step) FROM (
                SELECT step, parent, kind, callback, state, job_id, type, queue
                FROM jobyard.workflow_step WHERE workflow_id = w.id) s) AS steps
    FROM jobyard.workflow w WHERE id = $1"""
_DEAD = """
    SELECT ARRAY(SELECT j.id FROM jobyard.workflow_step s JOIN jobyard.live_job j ON j.id = s.job_id
                 WHERE s.workflow_id = $1 AND s.state IN ('running', 'failed') AND j.state = 'discarded')"""
# Up from the step to the outermost one that has not been released. What that waits for is a batch's members,
# or the step of its chain that is under way.
_BLOCKING = """
    WITH RECURSIVE up AS (
        SELECT step, parent, kind, callback, state, NULL::text AS role FROM jobyard.workflow_step
        WHERE workflow_id = $1 AND step = $2
        UNION ALL
        SELECT s.step, s.parent, s.kind, s.callback, s.state, up.callback FROM up
        JOIN jobyard.workflow_step s ON s.workflow_id = $1 AND s.step = up.parent WHERE up.state = 'waiting'
    ), ahead AS (
        SELECT s.step, s.last_step, coalesce(up.role, 'on_success') = 'on_success' AS needs_success
        FROM up JOIN jobyard.workflow_step s ON s.workflow_id = $1 AND s.step = CASE up.kind
            WHEN 'batch' THEN up.step + 1
            ELSE coalesce(jobyard.first_child($1, up.step, 'failed'), jobyard.first_child($1, up.step, 'running')) END
        WHERE up.state <> 'waiting' AND up.kind <> 'job'
    )
    SELECT s.step, s.job_id, s.type, s.state = 'failed' AND needs_success AS failed, count(*) OVER () - 1 AS others
    FROM ahead, LATERAL (
        SELECT step, job_id, type, state FROM jobyard.workflow_step
        WHERE workflow_id = $1 AND step BETWEEN ahead.step AND ahead.last_step AND job_id IS NOT NULL
          AND (state IN ('running', 'waiting') OR state = 'failed' AND (needs_success OR callback IS NOT NULL))
    ) s
    ORDER BY failed DESC, s.state = 'running' DESC, s.step LIMIT 1"""
_CANCELLED = """jobyard.cancelled_among(ARRAY(
    SELECT j.id FROM jobyard.workflow_step s JOIN jobyard.live_job j ON j.id = s.job_id
    WHERE s.workflow_id = $1 AND j.cancel_requested_at IS NULL))"""
_LONG_DEADLINE = 600.0


async def get_workflow(pool: Pool, workflow_id: UUID | str) -> WorkflowInfo:
    checked = checks.job_id(workflow_id)
    for name, state, created_at, finished_at, result, steps in await pool.fetch(_GET, checked):
        listed = msgspec.json.decode(steps, type=tuple[StepInfo, ...])
        return WorkflowInfo(
            checked, name, state, created_at, finished_at, listed, msgspec.json.decode(result or "null")
        )
    raise _not_found(checked)


async def find_blocking_step(pool: Pool, workflow_id: UUID, step: int, *, deadline: float) -> Row | None:
    """The `step`, `job_id` and `type` of the job that a step waits for, whether it `failed`, and how many `others`."""
    return next(iter(await pool.fetch(_BLOCKING, workflow_id, step, deadline=deadline)), None)


async def find_earlier_run(pool: Pool, workflow_id: UUID, *, deadline: float) -> UUID | None:
    """For a schedule's run that has yet to start: the run that it waits for."""
    sql = """SELECT jobyard.earlier_run(workflow_id) FROM jobyard.workflow_step
             WHERE workflow_id = $1 AND step = 0 AND state = 'waiting'"""
    found = await pool.value(sql, workflow_id, deadline=deadline)
    return UUID(bytes=found.bytes) if found else None


async def dead_steps(pool: Pool, workflow_id: UUID | str) -> list[UUID]:
    """The jobs that a retry of the workflow would run."""
    found: list[UUID] = await pool.value(_DEAD, checks.job_id(workflow_id), deadline=_LONG_DEADLINE)
    return found


async def retry_workflow(
    by: Operator, workflow_id: UUID | str, *, seen: datetime | None = None, despite_callback: bool = False
) -> list[UUID]:
    """Retry its failed steps, but for any that failed after it was `seen`. Returns their jobs, or raises if none."""
    checked = checks.job_id(workflow_id)
    dead = await dead_steps(by.pool, checked)
    await retry_obstacles.refuse_if_any(by, dead, despite_callback)
    by = await by.about_jobs("SELECT unnest($1::uuid[])", dead)
    retried, _ = await by.act(
        "workflow.retry",
        checked,
        "jobyard.retry_jobs($1, $2, $3)",
        *(dead, seen, despite_callback),
        changed="result <> '{}'",
        jobs="result",
        deadline=_LONG_DEADLINE,
    )
    if retried:
        return [UUID(bytes=job_id.bytes) for job_id in retried]
    await retry_obstacles.refuse_if_any(by, dead, despite_callback)  # One may have arisen since the look above.
    state = await by.pool.value("SELECT state FROM jobyard.workflow WHERE id = $1", checked)
    if state is None:
        raise _not_found(checked)
    if state == "failed" and seen:
        raise WrongState(f"Workflow {checked} has failed again since you looked, so nothing was changed.")
    raise WrongState(f"Workflow {checked} has no failed step to retry. It is {state}.")


async def cancel_workflow(by: Operator, workflow_id: UUID | str) -> None:
    checked = checks.job_id(workflow_id)
    call, unfinished = "jobyard.cancel_workflow($1)", "result IN ('running', 'failed')"
    by = await by.about_jobs("SELECT job_id FROM jobyard.workflow_step WHERE workflow_id = $1", checked)
    was, _ = await by.act(
        "workflow.cancel", checked, call, checked, changed=unfinished, jobs=_CANCELLED, deadline=_LONG_DEADLINE
    )
    if was is None:
        raise _not_found(checked)
    if was in ("completed", "cancelled"):
        raise WrongState(f"Workflow {checked} is {was}. Only an unfinished workflow can be cancelled.")


def _not_found(workflow_id: UUID) -> NotFound:
    return NotFound(
        f"There is no workflow {workflow_id}. It may be past retention, or in a transaction that has not committed."
    )
