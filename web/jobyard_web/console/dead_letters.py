"""Dead letters by cause, to retry or delete."""

from litestar import get, post
from litestar.di import NamedDependency

from jobyard.operations.dead_letters import DeadFilter, list_causes, list_dead_letters
from jobyard_web.console import bulk
from jobyard_web.console.jobs import filter_of
from jobyard_web.console.view import Html, Page, View


@get("/dead-letters")
async def dead_letters(view: NamedDependency[View]) -> Html:
    wanted = _filter_of(view)
    listing = await list_dead_letters(view.pool, wanted, after=view.param("after"))
    if not view.polling:
        view.backend.causes.outdate()  # Open tabs share one count, but whoever has just acted sees the effect.
    causes = await (list_causes(view.pool, wanted) if wanted.to_json() else view.backend.causes.get())
    return await view.render("dead_letters/page.html", wanted=wanted, listing=listing, causes=causes)


@post("/dead-letters/retry")
async def retry(view: NamedDependency[View]) -> Html:
    return await bulk.begin(view, "retry", _filter_of(view), trial=view.param("trial") == "yes")


@post("/dead-letters/delete")
async def delete(view: NamedDependency[View]) -> Html:
    return await bulk.begin(view, "delete", _filter_of(view))


def _filter_of(view: View) -> DeadFilter:
    return DeadFilter.typed(filter_of(view), view.param("fingerprint"), view.param("locks") == "yes")


PAGE = Page(
    "Dead letters", "/dead-letters", [dead_letters, retry, delete, *bulk.ROUTES], lambda snapshot: snapshot.dead_letters
)
