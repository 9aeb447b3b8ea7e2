"""Routes that pause, resume and limit tenants, and that pause and resume limit keys."""

from typing import Any

from jobyard.operations.limits import get_limit, get_pause
from jobyard.operations.typed_names import slip_warning
from jobyard.store import actions
from jobyard.store.actions import Scope
from jobyard.values import checks
from jobyard_web.ojs import policies, values
from jobyard_web.ojs.exchange import Reply, Request, Routes
from jobyard_web.ojs.messages import PauseRequest, RateLimit, TenantLimit
from jobyard_web.ojs.queues import pause_length

routes = Routes()


@routes.on("POST /admin/tenants/{tenant}/pause", takes=PauseRequest)
async def pause_tenant(request: Request) -> Reply:
    """Pause a tenant in all queues. Its jobs are still accepted."""
    await actions.pause(request.operator, "tenant", _name(request, "tenant"), pause_length(request))
    return await _reply(request, "tenant")


@routes.on("POST /admin/tenants/{tenant}/resume")
async def resume_tenant(request: Request) -> Reply:
    """Resume a tenant."""
    await actions.resume(request.operator, "tenant", _name(request, "tenant"))
    return await _reply(request, "tenant")


@routes.on("PUT /admin/tenants/{tenant}/limits", takes=TenantLimit)
async def limit_tenant(request: Request) -> Reply:
    """Replace a tenant's weight, concurrency and rate. An empty body removes them."""
    name, wanted = _name(request, "tenant"), request.read(TenantLimit)
    limit = policies.read_limit(RateLimit(None, wanted.concurrency, wanted.rate, wanted.period), name, "")
    weight = None if wanted.weight is None else values.checked("weight", checks.weight, wanted.weight)
    await actions.set_limit(request.operator, "tenant", limit, weight=weight)
    return await _reply(request, "tenant")


@routes.on("POST /rate-limits/{key}/pause", takes=PauseRequest)
async def pause_key(request: Request) -> Reply:
    """Pause the jobs that have a limit key."""
    await actions.pause(request.operator, "key", _name(request, "key"), pause_length(request))
    return await _reply(request, "key")


@routes.on("POST /rate-limits/{key}/resume")
async def resume_key(request: Request) -> Reply:
    """Resume a limit key, and close its circuit breaker."""
    await actions.resume(request.operator, "key", _name(request, "key"))
    return await _reply(request, "key")


def _name(request: Request, scope: Scope) -> str:
    return values.checked(scope, actions.checked_name, scope, request.named)


async def _reply(request: Request, scope: Scope) -> Reply:
    """What operators have set for it, in the words of a queue's pause."""
    name = _name(request, scope)
    pause, limit = await get_pause(request.pool, name, scope), await get_limit(request.pool, scope, name)
    shown: dict[str, Any] = {scope: name, "paused": pause is not None}
    if pause:
        shown |= {
            "paused_at": pause.at,
            "paused_until": pause.until,
            "paused_by": pause.by,
            "pause_reason": pause.reason,
        }
    if limit and scope == "tenant":
        rate = limit.rate and {"limit": limit.rate, "period": values.iso_duration(limit.per)}
        shown |= {"weight": limit.weight, "concurrency": limit.concurrency, "rate": rate}
    return Reply(values.present(shown | {"warning": await slip_warning(request.pool, scope, name)}))
