"""Route table of the API, and the parts of OJS that it answers with `unsupported`."""

import re

from jobyard_web.ojs import (
    about,
    answers,
    audit,
    checkpoints,
    controls,
    cron,
    events,
    fleet,
    jobs,
    limits,
    lists,
    logs,
    openapi,
    progress,
    queues,
    rankings,
    workers,
    workflows,
)
from jobyard_web.ojs.exchange import PREFIX, Reply, Request, Routes

_MODULES = (
    *(about, jobs, workers, answers, progress, logs, queues, controls, limits, rankings, lists),
    *(cron, workflows, events, fleet, audit, checkpoints),
)
ROUTES = Routes(route for module in _MODULES for route in module.routes)


@ROUTES.on("GET /openapi.json")
async def describe(request: Request) -> Reply:
    """Get this document."""
    return Reply(openapi.document(ROUTES, request.root))


UNSUPPORTED = [
    (re.compile(rf"{method} {PREFIX}/(?:{path})(?:/|$)"), what)
    for method, path, what in (
        (r"\w+", "schemas", "a schema registry"),
        (r"\w+", "events/stream|(?:jobs|queues)/[^/]+/events|jobs/[^/]+/progress/stream|ws", "streams: poll /events"),
        (r"\w+", "jobs/[^/]+/checkpoint|checkpoints", "OJS's durable checkpoints"),
        (r"\w+", "debug|webhooks|jobs/bulk|jobs/[^/]+/result|workflows/[^/]+/progress", "this extension"),
        (r"\w+", "admin/system|admin/stats/history", "this part of the admin extension"),
        ("DELETE", "admin/queues/[^/]+/jobs", "purging a queue: use /admin/jobs/bulk/cancel"),
        ("DELETE", "admin/workers", "removing a worker: one that is silent leaves by itself"),
    )
]
