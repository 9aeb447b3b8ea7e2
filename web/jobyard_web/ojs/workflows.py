"""Routes for workflows: create, get and cancel."""

from typing import Any
from uuid import UUID

from jobyard.errors import NotFound
from jobyard.info import StepInfo
from jobyard.operations.job_rows import get_rows
from jobyard.store import workflows
from jobyard.store.connect.database import Row
from jobyard_web.ojs import render, values
from jobyard_web.ojs.blueprint import Blueprint
from jobyard_web.ojs.exchange import PREFIX, Reply, Request, Routes
from jobyard_web.ojs.jobs import warning_headers
from jobyard_web.ojs.messages import WorkflowRequest

routes = Routes()

_COPIED = ("depends_on", "result", "started_at", "completed_at")


@routes.on("POST /workflows", takes=WorkflowRequest, gives="WorkflowReply")
async def create(request: Request) -> Reply:
    """Start a chain, a group, a batch or a graph of up to 10,000 steps, all or nothing.

    If its unique policy ignores it, the reply is 200 with the workflow that it met.
    """
    plan = Blueprint(request.body)
    [made], accepted = await request.api.intake.take(plan.jobs, len(request.body), request.headers, plan.workflow)
    location = {"Location": f"{request.root}{PREFIX}/workflows/{made.id}"}
    if made.duplicate:
        try:
            return Reply(await _shown(request, made.id, deduplicated=True), 200, location)
        except NotFound:  # A period may be longer than retention.
            return Reply(render.dual({"id": str(made.id), "state": "completed", "deduplicated": True}, "workflow"))
    return Reply(await _shown(request, made.id), 201, location | warning_headers(accepted))


@routes.on("GET /workflows/{id}", gives="WorkflowReply")
async def get(request: Request) -> Reply:
    """Get a workflow, with each of its jobs as a step."""
    return Reply(await _shown(request, request.id))


@routes.on("DELETE /workflows/{id}", gives="WorkflowReply")
async def cancel(request: Request) -> Reply:
    """Cancel an unfinished workflow."""
    await workflows.cancel_workflow(request.operator, request.id)
    return await get(request)


async def _shown(request: Request, workflow_id: UUID, **more: object) -> dict[str, Any]:
    flow = await workflows.get_workflow(request.pool, workflow_id)
    kind = flow.steps[0].kind
    # A batch's members are the children of its first step. Whatever else is below it belongs to callbacks.
    members = [step for step in flow.steps if step.parent == (1 if kind == "batch" else 0)]
    done = sum(step.state == "completed" for step in members)
    jobs = [step for step in flow.steps if step.job_id]
    counted = [step.state for step in jobs if not step.callback]
    rows = await get_rows(request.pool, [step.job_id for step in jobs if step.job_id])
    times = values.present({"created_at": flow.created_at, "completed_at": flow.finished_at})
    fields = {
        "id": str(flow.id),
        "type": "group" if kind == "parallel" else kind,
        "name": flow.name or "",
        "state": flow.state,
        **dict.fromkeys(("steps_total", "jobs_total"), len(members)),
        **dict.fromkeys(("steps_completed", "jobs_completed"), done),
        **times,
        "metadata": {
            **times,
            "job_count": len(counted),
            "completed_count": counted.count("completed"),
            "failed_count": counted.count("failed"),
        },
        "steps": [_step(n, step, step.job_id and rows.get(step.job_id), request) for n, step in enumerate(jobs)],
    }
    return render.dual(fields | more, "workflow")


def _step(index: int, step: StepInfo, row: Row, request: Request) -> dict[str, Any]:
    """History may have dropped its job."""
    job = render.job(row, unmasked=request.unmasked) if row else {}
    running = "active" if job.get("state") == "active" else "available"
    return values.present(
        {
            "id": job.get("step_id") or step.callback or f"step-{index}",
            "index": index,
            "type": step.type,
            "state": {"running": running, "skipped": "cancelled"}.get(step.state, step.state),
            "job_id": str(step.job_id),
            "callback_type": step.callback,
            **{name: job.get(name) for name in _COPIED},
        }
    )
