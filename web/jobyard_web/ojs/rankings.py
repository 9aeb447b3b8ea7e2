"""Routes that show tenants and limit keys, as the console's pages do."""

from jobyard.operations.key_ranking import describe_key, rank_keys
from jobyard.operations.tenants import ORDERS, get_tenant, rank_tenants
from jobyard.values import checks
from jobyard_web.ojs import values
from jobyard_web.ojs.exchange import Reply, Request, Routes

routes = Routes()


@routes.on("GET /admin/tenants", query=("by", "search", "limit"))
async def list_tenants(request: Request) -> Reply:
    """Rank tenants by `backlog`, `wait`, `share`, `failures` or `controls`."""
    by = values.checked("by", checks.choice, request.query.get("by", "backlog").lower(), "It", ORDERS)
    ranking = await rank_tenants(request.pool, *_wanted(request))
    return Reply({"items": ranking.by(by), "total": ranking.total, "since": ranking.since})


@routes.on("GET /admin/tenants/{tenant}")
async def tenant(request: Request) -> Reply:
    """Get a tenant's jobs by type, its recent work, its pause and its limit."""
    detail = await get_tenant(request.pool, values.checked("tenant", checks.tenant, request.named, "It"))
    return Reply({"tenant": detail.tenant, "types": detail.types, "since": detail.since})


@routes.on("GET /admin/keys", query=("search", "limit"))
async def list_keys(request: Request) -> Reply:
    """Rank limit keys: open breakers, then pauses, then the longest lines."""
    ranking = await rank_keys(request.pool, *_wanted(request))
    return Reply({"items": ranking.keys, "total": ranking.total})


@routes.on("GET /admin/keys/{key}")
async def key(request: Request) -> Reply:
    """Get a limit key's line, its pause and its breaker."""
    return Reply({"key": await describe_key(request.pool, values.checked("key", checks.key, request.named, "It"))})


def _wanted(request: Request) -> tuple[str | None, int]:
    return request.query.get("search"), request.number("limit", 50, 1, 1000)
