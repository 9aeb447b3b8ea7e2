"""Request, reply and route types of the API."""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar
from urllib.parse import parse_qsl, quote
from uuid import UUID

from jobyard.errors import InvalidInput, NotFound
from jobyard.operations.counter import JobCounter
from jobyard.operations.snapshot import Snapshots
from jobyard.store.audit import Operator
from jobyard.store.connect.database import AsyncPool, Database
from jobyard.store.http_workers import HttpWorker
from jobyard.store.turns import SharedTurns
from jobyard.upkeep.http_attempts import HttpAttempts
from jobyard.values import checks
from jobyard_web.access.caller import CALLER_KEY
from jobyard_web.access.identity import identity_of
from jobyard_web.background.upkeep import Upkeep
from jobyard_web.ojs import values
from jobyard_web.ojs.errors import invalid
from jobyard_web.ojs.intake import Intake
from jobyard_web.ojs.messages import Action

T = TypeVar("T")
PREFIX = "/ojs/v1"
_DEEPEST_PAGE = 1_000_000


class Api:
    """What all requests share. Its connections are not the console's, so a flood of jobs leaves that usable."""

    def __init__(self, database: Database, upkeep: Upkeep, counter: JobCounter) -> None:
        self.pool = AsyncPool(database, "api", 8)
        self.upkeep = upkeep
        self.snapshots = Snapshots(self.pool, counter, strict=True)
        self.intake = Intake(self.pool)
        self.attempts = HttpAttempts(self.pool, upkeep.metrics)
        self.turns = SharedTurns()
        self.well_fed: dict[HttpWorker, float] = {}
        """Workers whose first queue has just filled a fetch, and until when the next ones need no look for work."""


class Page(NamedTuple):
    limit: int
    offset: int

    def of(self, everything: list[T]) -> list[T]:
        return everything[self.offset : self.offset + self.limit]

    def describe(self, total: int) -> dict[str, int]:
        """In the words of both the core's lists and the admin extension's."""
        by_offset = {"limit": self.limit, "offset": self.offset, "has_more": self.offset + self.limit < total}
        return {"total": total, **by_offset, "page": self.offset // self.limit + 1, "per_page": self.limit}


class Request:
    def __init__(self, api: Api, scope: Mapping[str, Any], headers: dict[str, str], named: str, body: bytes) -> None:
        self.api = api
        self.pool = api.pool
        self.scope = scope
        self.headers = headers
        self.named = named
        """What it is about: the part of the path that varies, or the job that a worker names in the body."""
        self.body = body

    @property
    def root(self) -> str:
        """Where the API is mounted, as it is written in an address."""
        return quote(self.scope.get("root_path", ""))

    @property
    def path(self) -> str:
        """Without the place where the API is mounted."""
        path: str = self.scope["path"]
        return path.removeprefix(self.scope.get("root_path", ""))

    @property
    def operator(self) -> Operator:
        """Whoever sent this, with the `reason` in the body or the query. Every action takes it, for the audit trail."""
        who = Operator(self.pool, identity_of(self.scope).name, "api")
        return values.checked("reason", who.because, self.read(Action).reason or self.query.get("reason"))

    @property
    def unmasked(self) -> Literal["nothing", "result"]:
        """A producer needs its job's result as it is. Only a worker needs the arguments, and it fetches them."""
        return "result" if identity_of(self.scope).role == "operator" else "nothing"

    @property
    def from_sdk(self) -> bool:
        """Every official SDK sends this header, which decides where two shapes of a reply cannot be joined."""
        return "ojs-version" in self.headers

    @property
    def caller(self) -> str:
        """The token's name and the address. The address of a proxy is left out, because the next may be another's."""
        address, peer = self.scope[CALLER_KEY].address, (self.scope.get("client") or [""])[0]
        hidden = "x-forwarded-for" in self.headers and address == peer
        return f"{identity_of(self.scope).name} {'' if hidden else address}"

    @property
    def id(self) -> UUID:
        return known_id(self.named)

    @cached_property
    def query(self) -> dict[str, str]:
        return {name: text.strip() for name, text in parse_qsl(self.scope["query_string"].decode(errors="replace"))}

    def read(self, kind: type[T]) -> T:
        return values.decode(b"{}" if self.body in (b"", b"null") else self.body, kind)

    def number(self, name: str, default: int, low: int, high: int) -> int:
        text = self.query.get(name, str(default))
        if not re.fullmatch(r"[0-9]{1,9}", text) or not low <= int(text) <= high:
            raise invalid(name, f"It must be a whole number from {low:,} to {high:,}, not {checks.shown(text)}.")
        return int(text)

    def page(self, size: int = 50) -> Page:
        limit = self.number("per_page" if "per_page" in self.query else "limit", size, 1, 1000)
        number = self.number("page", 1, 1, _DEEPEST_PAGE // limit)
        return Page(limit, self.number("offset", (number - 1) * limit, 0, _DEEPEST_PAGE))


def known_id(text: str) -> UUID:
    try:
        return checks.job_id(text)
    except InvalidInput:
        raise NotFound(f"Nothing has the id {checks.shown(text)}. Ids are UUIDs.") from None


@dataclass(slots=True)
class Reply:
    body: Mapping[str, Any] | None
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


Handler: TypeAlias = Callable[[Request], Awaitable[Reply]]


class Route(NamedTuple):
    method: str
    path: str
    handler: Handler
    """Its docstring is its summary in the OpenAPI document."""
    takes: type | None
    gives: str | None
    """The name of its reply's schema."""
    query: tuple[str, ...]


class Routes(list[Route]):
    def on(
        self, *lines: str, takes: type | None = None, gives: str | None = None, query: tuple[str, ...] = ()
    ) -> Callable[[Handler], Handler]:
        """Each line is a method and a path below the prefix, with at most one `{part}` that varies."""

        def add(handler: Handler) -> Handler:
            for method, path in map(str.split, lines):
                self.append(
                    Route(method, path if path.startswith("/ojs/") else PREFIX + path, handler, takes, gives, query)
                )
            return handler

        return add


PAGING = ("limit", "offset", "page", "per_page")
