"""Pages for tenants: their ranking, and each tenant's own."""

from litestar import get
from litestar.di import NamedDependency

from jobyard.operations.snapshot import Snapshot
from jobyard.operations.tenants import with_controls
from jobyard.operations.verdicts import verdicts
from jobyard.values import checks
from jobyard_web.console.view import Html, Page, View


@get("/tenants")
async def tenants(view: NamedDependency[View]) -> Html:
    """With a `name`, it is that tenant's own page."""
    if name := view.param("name"):
        return await _one(view, checks.tenant(name))
    by = (view.param("by") or "backlog").strip().lower()
    ranking = await view.shared(view.backend.tenants((view.param("q") or "").strip()))
    listing = view.page_of(ranking.by(by))
    return await view.render(
        "tenants/list.html",
        ranking=ranking,
        listing=listing,
        tenants=await with_controls(view.pool, listing.items),
        by=by,
    )


async def _one(view: View, name: str) -> Html:
    detail = await view.shared(view.backend.tenant(name))
    [tenant] = await with_controls(view.pool, [detail.tenant])
    found = [each for each in verdicts(await view.look()) if (each.scope, each.subject) == ("tenant", name)]
    return await view.render("tenants/tenant.html", tenant=tenant, detail=detail, verdicts=found)


def _in_trouble(snapshot: Snapshot) -> int:
    return len({verdict.subject for verdict in verdicts(snapshot) if verdict.scope == "tenant"})


PAGE = Page("Tenants", "/tenants", [tenants], _in_trouble)
