"""Pages for workflows, each drawn as a graph."""

from litestar import get
from litestar.di import NamedDependency
from litestar.params import FromPath

from jobyard.errors import WrongState
from jobyard.operations.wording import count
from jobyard.operations.workflows import (
    STATES,
    children,
    earlier_run,
    failed_steps,
    get_step,
    get_workflow,
    graph,
    list_workflows,
    still_running,
)
from jobyard.store import workflows as store
from jobyard.store.retry_obstacles import callbacks_run
from jobyard.values.parsers import whole_number
from jobyard_web.console.callbacks import ask_about_callbacks
from jobyard_web.console.view import Html, Page, View, question

_step_number = whole_number(0, 2**31 - 1)


@get("/workflows")
async def workflows(view: NamedDependency[View]) -> Html:
    state = (view.param("state") or "").strip().lower()
    name = (view.param("name") or "").strip()
    listing = await list_workflows(view.pool, state=state, name=name, after=view.param("after"), limit=25)
    return await view.render(
        "workflows/list.html", listing=listing, state=state, name=name, states=STATES, live=not name
    )


@get("/workflows/{workflow_id:str}")
async def workflow(view: NamedDependency[View], workflow_id: FromPath[str]) -> Html:
    found = await get_workflow(view.pool, workflow_id)
    step = _step_number(view.param("step") or 0, "The step")
    if state := view.param("state"):
        top = await get_step(view.pool, found.id, step)
        after = _step_number(view.param("after") or 0, "after")
        listing = await children(view.pool, found.id, step, state, after=after)
    else:
        top, listing = await graph(view.pool, found.id, step), None
    culprits = await failed_steps(view.pool, found.id) if "failed" in (found.jobs or {}) else []
    return await view.render(
        "workflows/workflow.html",
        workflow=found,
        top=top,
        listing=listing,
        culprits=culprits,
        answers=await callbacks_run(view.pool, [step.job_id for step in culprits if step.job_id]),
        earlier=found.schedule and await earlier_run(view.pool, found.id),
    )


@question("/workflows/{workflow_id:str}/retry")
async def retry(view: NamedDependency[View], workflow_id: FromPath[str]) -> Html:
    if asking := await ask_about_callbacks(view, await store.dead_steps(view.pool, workflow_id)):
        return asking
    retried = await store.retry_workflow(
        await view.operator(), workflow_id, seen=view.seen, despite_callback=view.confirmed
    )
    return view.done(f"Retried {count(len(retried), 'failed step')}. The workflow goes on from there.")


@question("/workflows/{workflow_id:str}/cancel")
async def cancel(view: NamedDependency[View], workflow_id: FromPath[str]) -> Html:
    if not view.confirmed:
        if (found := await get_workflow(view.pool, workflow_id)).finished_at:
            raise WrongState(f"The workflow is {found.state} already.")
        return await view.render("workflows/cancel.html", workflow=found)
    await store.cancel_workflow(await view.operator(), workflow_id)
    return view.done(f"Cancelled the workflow.{await still_running(view.pool, workflow_id)}")


PAGE = Page(
    "Workflows", "/workflows", [workflows, workflow, retry, cancel], lambda snapshot: snapshot.counts.failed_workflows
)
