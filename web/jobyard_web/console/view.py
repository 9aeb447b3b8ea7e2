"""Request context for page handlers (`View`), and the entry in the menu (`Page`)."""

import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache, partial
from typing import Any, TypeAlias, TypeVar
from urllib.parse import quote, unquote, urlencode

import msgspec
from litestar import MediaType, Request, Response, route
from litestar.handlers import HTTPRouteHandler

from jobyard.errors import InvalidInput, WrongState
from jobyard.operations.cache import Cached
from jobyard.operations.criteria import DeadCriteria, JobCriteria
from jobyard.operations.reading import Listing
from jobyard.operations.snapshot import Snapshot
from jobyard.operations.throughput import PERIODS
from jobyard.operations.time_range import time_range
from jobyard.schedule.wall_clock import zone
from jobyard.store.audit import MAX_REASON, Operator
from jobyard.values import checks
from jobyard.values.instants import parse_range
from jobyard.values.parsers import whole_number
from jobyard_web.access.identity import identity_of
from jobyard_web.backend import Backend
from jobyard_web.console.charts import Charts, lay_out
from jobyard_web.console.clock import COOKIE, Clock
from jobyard_web.console.templating import TEMPLATES

Html: TypeAlias = Response[str]
T = TypeVar("T")

PAGE_SIZE = 25
_NOTICE = "jobyard_notice"
_TYPED = "jobyard_typed"
_LOCAL_DATE = re.compile(r"\s*[0-9]{4}.*[^Z]", re.S)
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")

question = partial(route, http_method=["GET", "POST"])
"""In place of `post`, for an action that may render a question. The browser can only go Back to what it can `GET`."""


@dataclass(frozen=True)
class Page:
    """An entry in the menu, and the routes behind it."""

    title: str
    path: str
    routes: Sequence[HTTPRouteHandler]
    alerts: Callable[[Snapshot], int] = lambda _: 0
    """How many things on it need attention. The menu shows the number."""


class View:
    """Handlers get it as `view`, and so do templates. Paths are written from the console's root."""

    def __init__(self, request: Request[Any, Any, Any]) -> None:
        self.request = request
        self.backend: Backend = request.app.state.backend
        self.pool = self.backend.pool
        self.pages: list[Page] = request.app.state.pages
        self.root = quote(request.scope.get("root_path", "").rstrip("/"))
        self.polling = "HX-Request" in request.headers
        self._reason_used = False
        self.snapshot: Snapshot | None = None

    @classmethod
    async def of(cls, request: Request[Any, Any, Any]) -> "View":
        """It leaves a posted form with the request, where the error page's view finds it too."""
        if request.method == "POST":
            request.state.form = {name: text for name, text in (await request.form()).items() if isinstance(text, str)}
        return cls(request)

    @property
    def _form(self) -> dict[str, str]:
        form: dict[str, str] = self.request.scope.get("state", {}).get("form", {})
        return form

    @cached_property
    def typed(self) -> dict[str, str]:
        """What was typed on the last page and has not been used yet, for this one's fields to start with."""
        with suppress(ValueError, msgspec.DecodeError):
            kept = "" if self.polling else self.request.cookies.get(_TYPED, "")
            return self._form or msgspec.json.decode(urlsafe_b64decode(kept + "=="), type=dict[str, str])
        return {}

    def param(self, name: str) -> str | None:
        """From the query string. Actions take their values there too, because a form would change line ends."""
        return self.request.query_params.get(name) or None

    def required(self, name: str) -> str:
        if (value := self.param(name)) is None:
            raise InvalidInput(f"The address lacks its {name}. Go back, and reload the page.")
        return value

    async def field(self, name: str) -> str | None:
        """What was typed into a field of the posted form, trimmed."""
        return self._form.get(name, "").strip() or None

    async def operator(self) -> Operator:
        """Whoever sent this request, with the form's `reason`. Every action takes it, for the audit trail."""
        if self.request.method != "POST":  # The guard lets viewers, and other sites' links, GET a question.
            raise WrongState("That question no longer applies, and nothing was changed.")
        self._reason_used = True
        who = Operator(self.pool, identity_of(self.request.scope).name, "console")
        return who.because(await self.field("reason"))

    def page_of(self, items: list[T]) -> Listing[T]:
        """The part of a list that the address asks for."""
        first = whole_number(0, 10**9)(self.param("after") or 0, "after")
        return Listing.of(items[first:], PAGE_SIZE, lambda _: first + PAGE_SIZE)

    def url(self, path: str, /, **query: object) -> str:
        """Every link is made here, so that the console works under a sub-path. None leaves a value out."""
        return self.root + _address(path, query)

    def list_url(self, wanted: JobCriteria | DeadCriteria) -> str:
        """The list of just these jobs. They are not chosen by a search."""
        return self.url("/dead-letters" if isinstance(wanted, DeadCriteria) else "/jobs", **wanted.to_json())

    @cached_property
    def query(self) -> dict[str, str]:
        """For links that pass this page's filters on. A typed date keeps its zone, whatever the viewer chooses next."""
        given = dict(self.request.query_params)
        dated = any(name.endswith(("since", "until")) and _LOCAL_DATE.fullmatch(text) for name, text in given.items())
        return {"zone": self.clock.zone.key, **given} if dated else given

    def here(self, **changes: object) -> str:
        """This page's own path and query, with some values changed."""
        return _address(quote(self.request.scope["path"]), {**self.query, **changes})

    @property
    def back(self) -> str:
        """The page that an action came from. It is never outside the console."""
        back = self.param("back") or ""
        return back if _OWN_PATH.fullmatch(back) else "/"

    def is_on(self, page: Page) -> bool:
        return f"/{self.request.scope['path'].lstrip('/').partition('/')[0]}" == page.path

    async def look(self) -> Snapshot:
        """The one snapshot that the whole page is drawn from."""
        self.snapshot = self.snapshot or await self.backend.snapshots.take()
        return self.snapshot

    async def shared(self, reading: Cached[T]) -> T:
        """A read that costs by the number of jobs. With many, the page takes the last one and does not wait."""
        reading.follow(self.backend.snapshots.changes)
        return await (reading.recent() if (await self.look()).large else reading.get())

    @cached_property
    def clock(self) -> Clock:
        return Clock.remembered(self.request.cookies.get(COOKIE))

    async def now(self) -> datetime:
        """For reading typed times, in the zone that their form showed. Another tab may have chosen another since."""
        return self._in_typed_zone((await self.look()).now)

    def _in_typed_zone(self, moment: datetime) -> datetime:
        return moment.astimezone(zone(self.param("zone") or self.clock.zone))

    def time_field(self, name: str) -> str:
        """A time in the address, for a form that says that it is in the viewer's zone."""
        text = (self.param(name) or "").strip()
        return self.clock.retyped(text, self._in_typed_zone(self.snapshot.now)) if text and self.snapshot else text

    @property
    def period(self) -> str:
        return checks.choice((self.param("period") or "1h").strip().lower(), "The period", PERIODS)

    async def charts(self, queue: str = "", job_type: str = "") -> Charts:
        """For the period or the range in the address. With no queue or no type, of all."""
        ends = parse_range(self.param("since"), self.param("until"), await self.now())
        shown = time_range(*ends, (await self.look()).now, PERIODS[self.period])
        return lay_out(await self.backend.history(shown.period, queue, job_type).get(), shown, self.clock)

    def trace_url(self, trace_id: str) -> str | None:
        template = self.backend.trace_url
        return template and template.replace("{trace_id}", quote(trace_id, safe=""))

    async def render(self, template: str, **context: object) -> Html:
        """A page that answered a POST could be neither reloaded nor gone back to, so the browser is sent to GET it."""
        if self.request.method == "POST":
            return self.redirect(self.here())
        await self.look()
        return self.draw(template, status=200, **context)

    def draw(self, template: str, *, status: int, **context: object) -> Html:
        """Like `render`, but it reads nothing from the database."""
        kind, _, notice = unquote("" if self.polling else self.request.cookies.get(_NOTICE, "")).partition(":")
        page = TEMPLATES.get_template(template).render(
            view=self, snapshot=self.snapshot, notice=notice, notice_is_good=kind == "good", **context
        )
        response = Response(page, status_code=status, media_type=MediaType.HTML, headers={"Cache-Control": "no-store"})
        if notice:
            response.delete_cookie(_NOTICE, path=self.root or "/")
        if self.typed:
            response.delete_cookie(_TYPED, path=self.root or "/")
        return response

    def redirect(self, path: str) -> Html:
        """A reason that no action has used goes along."""
        response = Response("", status_code=303, media_type=MediaType.HTML, headers={"Location": self.root + path})
        if self._form.get("reason") and not self._reason_used:
            self._keep(response, {"reason": self._form["reason"]})
        return response

    def done(self, notice: str, *, good: bool = True, to: str | None = None) -> Html:
        """End an action: go back to where it came from, and say there what happened."""
        self.backend.snapshots.outdate()
        response = self.redirect(to or self.back)
        self._pass_on(response, _NOTICE, quote(f"{'good' if good else 'bad'}:{notice[:300]}", safe=""))
        return response

    @property
    def asked_at(self) -> str | None:
        """The question that this request answers."""
        address = self._form.get("asked_at", "")
        return address if _OWN_PATH.fullmatch(address) else None

    def ask_again(self, problem: str) -> Html:
        """Refuse an answer: go back to its question, which says what is wrong and keeps what was typed."""
        response = self.done(problem, good=False, to=self.asked_at)
        self._keep(response, {name: text for name, text in self._form.items() if name != "asked_at"})
        return response

    def _keep(self, response: Html, fields: dict[str, str]) -> None:
        """Not in the address, which gets logged. Base64, because escapes would overfill a cookie."""
        kept = msgspec.json.encode({name: text[:MAX_REASON] for name, text in fields.items()})
        self._pass_on(response, _TYPED, urlsafe_b64encode(kept).decode().rstrip("="))

    def _pass_on(self, response: Html, name: str, value: str) -> None:
        response.set_cookie(name, value, max_age=30, path=self.root or "/", httponly=True, samesite="strict")

    @property
    def seen(self) -> datetime | None:
        """How old the operator's knowledge is. An action that could repeat work spares what has happened since."""
        if (seen := self.param("seen")) is None:
            return None
        with suppress(ValueError):
            return checks.instant(datetime.fromisoformat(seen), "seen")
        raise InvalidInput(f"{checks.shown(seen)} is not a time. Go back, and reload the page.")

    @property
    def confirmed(self) -> bool:
        """Until it is, an action that cannot be undone renders a `confirm.html`, which posts here again."""
        return self.request.method == "POST" and self.param("confirmed") == "yes"


def _address(path: str, query: dict[str, object]) -> str:
    given = tuple((name, str(value)) for name, value in query.items() if value is not None and value != "")
    return f"{path}?{_encoded(given)}" if given else path


# Rows repeat the same links, and every refresh repeats the rows.
_encoded = lru_cache(maxsize=2048)(urlencode)
