"""Queues, to pause and resume."""

from litestar import get, post
from litestar.di import NamedDependency

from jobyard.operations.snapshot import Snapshot
from jobyard.operations.verdicts import verdicts
from jobyard.store import actions
from jobyard_web.console.charts import stacked
from jobyard_web.console.view import Html, Page, View


@get("/queues")
async def queues(view: NamedDependency[View]) -> Html:
    snapshot = await view.look()
    return await view.render(
        "queues/page.html",
        worst={verdict.queue: verdict for verdict in reversed(verdicts(snapshot))},
        trends={queue.name: stacked(snapshot.trend.of(queue.name), "completed", "errors") for queue in snapshot.queues},
    )


@post("/queues/pause")
async def pause(view: NamedDependency[View]) -> Html:
    queue = view.required("queue")
    if await actions.pause_queue(await view.operator(), queue):
        return view.done(f"Paused {queue}. Running jobs finish, and no more start.")
    return view.done(f"{queue} was already paused.")


@post("/queues/resume")
async def resume(view: NamedDependency[View]) -> Html:
    queue = view.required("queue")
    changed = await actions.resume_queue(await view.operator(), queue)
    return view.done(f"Resumed {queue}." if changed else f"{queue} was not paused.")


def _in_trouble(snapshot: Snapshot) -> int:
    judged = {verdict.queue for verdict in verdicts(snapshot)}
    return sum(queue.name in judged or queue.locked_groups > 0 for queue in snapshot.queues)


PAGE = Page("Queues", "/queues", [queues, pause, resume], _in_trouble)
