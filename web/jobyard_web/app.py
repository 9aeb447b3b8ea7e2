"""The ASGI app."""

from collections.abc import Sequence

from litestar import Litestar
from litestar.datastructures import State
from litestar.exceptions import HTTPException
from litestar.types import ASGIApp
from prometheus_client.registry import Collector

from jobyard.store.database import Database
from jobyard_web import console, probes
from jobyard_web.backend import Backend
from jobyard_web.console.errors import error_page
from jobyard_web.guard import guarded


def create_app(database: Database, collectors: Sequence[Collector] = ()) -> ASGIApp:
    """It configures no logging."""
    backend = Backend(database, collectors)

    async def start_loops(_request: object) -> None:
        backend.background.start()

    app = Litestar(
        [*probes.ROUTES, console.router()],
        state=State({"backend": backend, "pages": console.PAGES}),
        exception_handlers={HTTPException: error_page},
        on_startup=[backend.background.start],
        before_request=start_loops,
        on_shutdown=[backend.background.stop, lambda: backend.pool.close()],
        logging_config=None,
        openapi_config=None,
    )
    return guarded(app)
