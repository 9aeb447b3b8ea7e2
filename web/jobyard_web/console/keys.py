"""Pages for limit keys: those in trouble first, and each key's own."""

from litestar import get
from litestar.di import NamedDependency

from jobyard.operations.key_ranking import with_controls
from jobyard.operations.snapshot import Snapshot
from jobyard.operations.verdicts import verdicts
from jobyard.values import checks
from jobyard_web.console.view import Html, Page, View


@get("/keys")
async def keys(view: NamedDependency[View]) -> Html:
    """With a `name`, it is that key's own page."""
    if name := view.param("name"):
        [key] = await with_controls(view.pool, [await view.shared(view.backend.key(checks.key(name, "The key")))])
        return await view.render("keys/key.html", key=key)
    ranking = await view.shared(view.backend.keys((view.param("q") or "").strip()))
    listing = view.page_of(ranking.keys)
    found = await with_controls(view.pool, listing.items)
    return await view.render("keys/list.html", ranking=ranking, listing=listing, keys=found)


def _in_trouble(snapshot: Snapshot) -> int:
    return len({verdict.subject for verdict in verdicts(snapshot) if verdict.scope == "key"})


PAGE = Page("Keys", "/keys", [keys], _in_trouble)
