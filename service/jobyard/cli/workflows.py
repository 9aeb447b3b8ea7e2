"""Commands for workflows: `jobyard workflows`."""

from collections.abc import Iterator
from functools import partial

import click

from jobyard.cli.bulk import asking_about_callbacks, despite_flag
from jobyard.cli.jobs import brief
from jobyard.cli.operating import (
    Report,
    action_command,
    after_flag,
    confirm,
    limit_flag,
    operator_command,
    table,
    what_follows,
    yes_flag,
)
from jobyard.info import state_name
from jobyard.operations.questions import line_for
from jobyard.operations.reading import now
from jobyard.operations.wording import CANCEL_WORKFLOW, count, relative, tallied
from jobyard.operations.workflows import (
    STATES,
    Step,
    earlier_run,
    failed_steps,
    get_workflow,
    graph,
    list_workflows,
    still_running,
)
from jobyard.store import workflows as store
from jobyard.store.audit import Operator
from jobyard.store.connect.database import Pool

id_argument = click.argument("workflow_id", metavar="ID")


@click.group()
def workflows() -> None:
    """List, inspect, retry and cancel workflows."""


@workflows.command("list")
@click.option("--state", help=f"One of: {', '.join(STATES)}.")
@click.option("--name", metavar="TEXT", help="Only those with this in their name, in any letter case.")
@limit_flag
@after_flag
@operator_command
async def list_(pool: Pool, state: str | None, name: str | None, limit: int, after: str | None) -> Report:
    """Workflows, newest first."""
    found, moment = await list_workflows(pool, state=state, name=name, after=after, limit=limit), await now(pool)
    rows = [
        (w.id, w.title, w.state, tallied(w.jobs) if w.jobs else count(w.size, "step"), relative(w.created_at, moment))
        for w in found.items
    ]
    lines = table(("id", "workflow", "state", "jobs", "started"), rows, empty="No workflows match.")
    return Report(found, [*lines, *what_follows(found)])


@workflows.command()
@id_argument
@click.option("--step", type=int, default=0, help="Draw only this step and what is inside it.")
@operator_command
async def show(pool: Pool, workflow_id: str, step: int) -> Report:
    """A workflow's steps as a tree. Wide and long ones are folded, and what failed comes first."""
    found = await get_workflow(pool, workflow_id)
    top = await graph(pool, found.id, step)
    heading = f"{found.title} is {found.state}" + (f": {tallied(found.jobs)}" if found.jobs else "")
    origin = [f"Job {found.joined_by} has joined it."] * bool(found.joined_by)
    origin += [f"It is a run of the schedule {found.schedule}."] * bool(found.schedule)
    if earlier := await earlier_run(pool, found.id):
        origin.append(f"It starts once the run {earlier} has ended.")
    failed = [f"Step {it.step} failed: {line_for(it.job)}" for it in await failed_steps(pool, found.id) if it.job]
    return Report({**vars(found), "graph": top}, [heading, *origin, *failed, "", *_tree(top, "")])


@workflows.command()
@id_argument
@despite_flag
@action_command
async def retry(by: Operator, workflow_id: str, despite_callback: bool) -> Report:
    """Retry the steps that failed for good. The workflow goes on from there."""
    retried = await asking_about_callbacks(partial(store.retry_workflow, by, workflow_id), despite_callback)
    return Report({"changed": retried}, [f"Retried {count(len(retried), 'failed step')}."])


@workflows.command()
@id_argument
@yes_flag
@action_command
async def cancel(by: Operator, workflow_id: str, yes: bool) -> Report:
    """End a workflow for good."""
    found = await get_workflow(by.pool, workflow_id)
    if found.finished_at is None:
        confirm(f"{CANCEL_WORKFLOW} Cancel {found.title}?", yes)
    await store.cancel_workflow(by, found.id)
    return Report({"changed": [found.id]}, [f"Cancelled {found.id}.{await still_running(by.pool, found.id)}"])


def _tree(step: Step, indent: str) -> Iterator[str]:
    name = f"{step.callback}: " * bool(step.callback) + (step.type or step.kind)
    state = state_name(step.job.state) if step.job and not step.job.finished_at else step.state
    parts = (f"{indent}{step.step}. {name}", state, step.job_id, step.job and brief(step.job.error))
    yield "  ".join(str(part) for part in parts if part)
    for child in step.children:
        yield from _tree(child, indent + "  ")
    if step.folded:
        yield f"{indent}  and {tallied(step.folded)}"
