"""Pages for job types: their ranking, and each type's own."""

from litestar import get
from litestar.di import NamedDependency

from jobyard.operations.snapshot import Snapshot
from jobyard.operations.type_ranking import ORDERS, changes, lengths, ranked, time_used
from jobyard.operations.types import WINDOWS, Window, window_over
from jobyard.operations.verdicts import verdicts
from jobyard.values import checks
from jobyard_web.console.view import PAGE_SIZE, Html, Page, View


@get("/types")
async def types(view: NamedDependency[View]) -> Html:
    """With a `name`, it is that type's own page."""
    snapshot = await view.look()
    if name := (view.param("name") or "").strip():
        return await _one(view, snapshot, checks.type_name(name))
    by = checks.choice((view.param("by") or "failures").strip().lower(), "The ranking", ORDERS)
    text = (view.param("q") or "").strip().lower()
    found = await view.shared(view.backend.types[view.period])
    return await view.render(
        "types/list.html",
        listing=view.page_of(ranked((each for each in found if text in each.type.lower()), by)),
        by=by,
        many=len(found) > PAGE_SIZE,
        all_seconds=sum(each.recent.seconds for each in found),
        worst={verdict.type: verdict for verdict in reversed(verdicts(snapshot))},
        **_shared(snapshot, WINDOWS[view.period]),
    )


async def _one(view: View, snapshot: Snapshot, name: str) -> Html:
    """Its figures follow the time that the charts show."""
    charts = await view.charts(job_type=name)
    chosen = charts.range.chosen
    window = window_over(charts.history.start, charts.history.end, snapshot.now) if chosen else WINDOWS[view.period]
    detail = await view.backend.type(name, window).get()
    due = {queue.name: queue.due[name] for queue in snapshot.queues if queue.due.get(name)}
    return await view.render(
        "types/type.html",
        name=name,
        detail=detail,
        due=sum(due.values()),
        queues=sorted({*detail.queues, *due}),
        verdicts=[verdict for verdict in verdicts(snapshot) if verdict.type == name],
        charts=charts,
        **_shared(snapshot, window),
    )


def _shared(snapshot: Snapshot, window: Window) -> dict[str, object]:
    return {
        "changes": changes,
        "time_used": time_used,
        "lengths": lengths(window),
        "since": window[0].start(snapshot.now),
        "until": window[0].end,
        "dead": snapshot.dead_by_type,
    }


def _in_trouble(snapshot: Snapshot) -> int:
    return len({verdict.type for verdict in verdicts(snapshot) if verdict.type})


PAGE = Page("Types", "/types", [types], _in_trouble)
