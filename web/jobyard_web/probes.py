"""`/health`, `/ready` and `/metrics`."""

from typing import Any

from litestar import Request, Response, get
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import CollectorRegistry

from jobyard.errors import DatabaseError, SchemaMismatch
from jobyard.telemetry.metrics import WorkerMetrics
from jobyard_web.backend import Backend
from jobyard_web.metrics import DatabaseMetrics
from jobyard_web.schedule_metrics import ScheduleMetrics


@get("/health")
async def health() -> dict[str, str]:
    """The process answers. Restarting it would not mend the database, so that is left to `/ready`."""
    return {"status": "ok"}


@get("/ready")
async def ready(request: Request[Any, Any, Any]) -> Response[dict[str, str]]:
    backend: Backend = request.app.state.backend
    try:
        await backend.pool.check_schema()
    except DatabaseError as error:
        # It is open to anybody, and the error names the database's host and user.
        public = isinstance(error, SchemaMismatch) or not request.app.state.gate.asks_for_login
        return Response(
            {"status": "unavailable", "reason": str(error) if public else "The database cannot be used."},
            status_code=503,
        )
    return Response({"status": "ok"})


@get("/metrics")
async def metrics(request: Request[Any, Any, Any]) -> Response[bytes]:
    backend: Backend = request.app.state.backend
    try:
        snapshot = await backend.snapshots.take()
        schedules = [ScheduleMetrics(snapshot.schedules, await backend.schedules.get())]
    except DatabaseError:
        snapshot, schedules = None, []
    registry = CollectorRegistry()
    attempts = [each for each in (backend.upkeep.metrics, *backend.collectors) if isinstance(each, WorkerMetrics)]
    others = [each for each in backend.collectors if not isinstance(each, WorkerMetrics)]
    for collector in (DatabaseMetrics(snapshot), *schedules, WorkerMetrics.total(attempts), *others):
        registry.register(collector)
    encode, kind = choose_encoder(request.headers.get("Accept", ""))
    return Response(encode(registry), headers={"Content-Type": kind})


ROUTES = [health, ready, metrics]
