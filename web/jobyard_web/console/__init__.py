"""The console. A page is a module with a `PAGE`, a folder of templates, and a line below."""

from importlib import import_module

from litestar import Router
from litestar.datastructures import CacheControlHeader
from litestar.di import Provide
from litestar.static_files import create_static_files_router

from jobyard_web.console import login, zone
from jobyard_web.console.errors import error_page
from jobyard_web.console.templating import STATIC
from jobyard_web.console.view import Page, View

_IN_MENU_ORDER = (
    "overview",
    "incidents",
    "queues",
    "types",
    "tenants",
    "keys",
    "jobs",
    "groups",
    "schedules",
    "dead_letters",
    "workflows",
    "workers",
    "bulk",
    "audit",
)
PAGES: list[Page] = [import_module(f"{__name__}.{name}").PAGE for name in _IN_MENU_ORDER]


def router() -> Router:
    static = create_static_files_router("/static", [STATIC], cache_control=CacheControlHeader(max_age=86400))
    return Router(
        "/",
        route_handlers=[static, zone.choose_zone, *login.ROUTES, *(route for page in PAGES for route in page.routes)],
        dependencies={"view": Provide(View.of)},
        exception_handlers={Exception: error_page},
    )
