"""Workers."""

from litestar import get
from litestar.di import NamedDependency

from jobyard_web.console.view import Html, Page, View


@get("/workers")
async def workers(view: NamedDependency[View]) -> Html:
    return await view.render("workers/page.html")


PAGE = Page("Workers", "/workers", [workers], lambda snapshot: sum(worker.stalled for worker in snapshot.workers))
