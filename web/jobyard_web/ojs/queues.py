"""Routes for queues: their counts, pauses, limits and bounds."""

from dataclasses import asdict
from datetime import datetime, timedelta
from typing import Any

from jobyard.limit import Limit
from jobyard.operations.limits import Bound, get_limit, list_bounds
from jobyard.operations.snapshot import QueueInfo, Snapshot, unused_queue
from jobyard.operations.throughput import RecentTotals, recent_totals
from jobyard.operations.unused_queues import unused_warning
from jobyard.store import actions
from jobyard.store.connect.database import Pool
from jobyard.values import checks
from jobyard_web.ojs import policies, values
from jobyard_web.ojs.errors import unsupported
from jobyard_web.ojs.exchange import PAGING, Reply, Request, Routes
from jobyard_web.ojs.messages import PauseRequest, QueueConfig, RateLimit

routes = Routes()

RATES = ("processed_per_minute", "failed_per_minute")


@routes.on("GET /queues", "GET /admin/queues", query=PAGING)
async def list_queues(request: Request) -> Reply:
    """List the queues."""
    page = request.page(1000)
    found = await describe(request.pool, await request.api.snapshots.take())
    return Reply({**dict.fromkeys(("queues", "items"), page.of(found)), "pagination": page.describe(len(found))})


@routes.on("GET /queues/{name}/stats", "GET /admin/queues/{name}", "GET /admin/queues/{name}/config")
async def stats(request: Request) -> Reply:
    """Count a queue's jobs. One that has never been used is empty."""
    name = _name(request)
    snapshot = await request.api.snapshots.take()
    [queue] = await describe(request.pool, snapshot, name)
    if request.scope["method"] != "GET" and (warning := unused_warning(snapshot, name)):
        queue["warning"] = warning
    return Reply({**queue, "queue": queue["name"] if request.from_sdk else queue})


@routes.on("POST /queues/{name}/pause", "POST /admin/queues/{name}/pause", takes=PauseRequest)
async def pause(request: Request) -> Reply:
    """Pause a queue. It still accepts jobs."""
    await actions.pause(request.operator, "queue", _name(request), pause_length(request))
    return await stats(request)


@routes.on("POST /queues/{name}/resume", "POST /admin/queues/{name}/resume")
async def resume(request: Request) -> Reply:
    """Resume a queue."""
    await actions.resume(request.operator, "queue", _name(request))
    return await stats(request)


@routes.on("PUT /admin/queues/{name}/config", takes=QueueConfig)
async def configure(request: Request) -> Reply:
    """Set a queue's bound, concurrency or rate. What is left out stays as it is."""
    name, config = _name(request), request.read(QueueConfig)
    bound = config.backpressure
    if config.retention:
        raise unsupported("a retention for one queue", "retention")
    if bound and bound.strategy != "reject":
        raise unsupported(f"the {bound.strategy} strategy", "backpressure.strategy")
    if bound and bound.max_size_bytes:
        raise unsupported("a bound in bytes", "backpressure.max_size_bytes")
    if config.concurrency or config.rate_limit:
        was = await get_limit(request.pool, "queue", name)
        concurrency, rate, per = (was.concurrency, was.rate, was.per) if was else (None, None, None)
        wanted = RateLimit(concurrency=config.concurrency or concurrency, rate=config.rate_limit or rate, period=per)
        await actions.set_limit(request.operator, "queue", policies.read_limit(wanted, name, "rate_limit"))
    if bound:
        await actions.set_bound(request.operator, name, bound.max_depth, bound.warning_threshold)
    return await stats(request)


@routes.on("PUT /admin/queues/{name}/rate-limit", takes=RateLimit)
async def set_limit(request: Request) -> Reply:
    """Replace a queue's concurrency and rate. An empty body removes both."""
    wanted = request.read(RateLimit)
    wanted.key = None
    await actions.set_limit(request.operator, "queue", policies.read_limit(wanted, _name(request), ""))
    return await stats(request)


def pause_length(request: Request) -> timedelta | None:
    given = request.read(PauseRequest).duration
    given = request.query.get("duration") if given is None else given
    return None if given is None else timedelta(seconds=values.seconds(given, "duration", zero=False))


async def describe(pool: Pool, snapshot: Snapshot, only: str | None = None) -> list[dict[str, Any]]:
    queues = {queue.name: queue for queue in snapshot.queues}
    recent, bounds = await recent_totals(pool, snapshot.now, only), await list_bounds(pool)
    return [
        _shown(
            queues.get(name) or unused_queue(name),
            recent.get(name, RecentTotals()),
            bounds.get(name),
            snapshot.counts.at,
        )
        for name in ([only] if only else sorted({*queues, *recent, *bounds}))
    ]


def _shown(queue: QueueInfo, recent: RecentTotals, bound: Bound | None, counted_at: datetime) -> dict[str, Any]:
    """Each SDK and extension looks for the counts in a place of its own."""
    counts = {
        **queue.jobs,
        # A job that its key's limit holds back is available to OJS.
        "available": queue.jobs["available"] + queue.throttled,
        "pending": queue.jobs["pending"] - queue.throttled,
        "completed": recent.completed_in_day,
        "cancelled": recent.cancelled_in_day,
        "discarded": queue.dead_letters,
    }
    totals = {**counts, "depth": sum(queue.jobs.values()), "dead_letter": queue.dead_letters}
    rates = dict(zip(RATES, (recent.completed_in_5_minutes / 5, recent.errors_in_5_minutes / 5), strict=True))
    stats = {
        "queue": queue.name,
        "bound": bound and bound.max_depth,
        **totals,
        "completed_last_hour": recent.completed_in_hour,
        "failed_last_hour": recent.errors_in_hour,
        "throughput_per_second": rates["processed_per_minute"] / 60,
    }
    status = "paused" if queue.pause else "active"
    return values.present(
        {
            "name": queue.name,
            "status": status,
            "state": status,
            "paused": status == "paused",
            **totals,
            "paused_at": queue.paused_at,
            "paused_until": queue.pause and queue.pause.until,
            "paused_by": queue.pause and queue.pause.by,
            "pause_reason": queue.pause and queue.pause.reason,
            "counts": counts,
            "counted_at": counted_at,
            "stats": values.present(stats),
            "throughput": rates,
            "configuration": _configuration(queue.limit, bound),
        }
    )


def _configuration(limit: Limit | None, bound: Bound | None) -> dict[str, Any]:
    shown: dict[str, Any] = {}
    if limit and limit.concurrency:
        shown["concurrency"] = limit.concurrency
    if limit and limit.rate:
        shown["rate_limit"] = {"limit": limit.rate, "period": values.iso_duration(limit.per.total_seconds())}
    if bound:
        shown["backpressure"] = {**asdict(bound), "strategy": "reject"}
    return shown


def _name(request: Request) -> str:
    return values.checked("name", checks.queue_name, request.named)
