"""The ASGI app."""

from collections.abc import Sequence

from litestar import Litestar
from litestar.datastructures import State
from litestar.types import ASGIApp
from prometheus_client.registry import Collector

from jobyard.store.database import Database, Pool
from jobyard_web import probes
from jobyard_web.guard import guarded


def create_app(database: Database, collectors: Sequence[Collector] = ()) -> ASGIApp:
    """It connects when a request first needs to, and configures no logging."""
    pool = Pool(database, "web", 4)
    app = Litestar(
        probes.ROUTES,
        state=State({"pool": pool, "collectors": collectors}),
        on_shutdown=[lambda: pool.close()],
        logging_config=None,
        openapi_config=None,
    )
    return guarded(app)
