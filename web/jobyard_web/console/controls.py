"""Pages for pauses and limits."""

from datetime import datetime, timedelta

import msgspec
from litestar import get, post
from litestar.di import NamedDependency

from jobyard.errors import InvalidInput, WrongState
from jobyard.limit import Limit
from jobyard.operations.limits import get_limit, get_pause, list_limits, typed_limit, typed_weight
from jobyard.operations.reading import now
from jobyard.operations.unused_queues import unused_warning
from jobyard.store import actions
from jobyard.store.actions import Scope
from jobyard.values.durations import format_duration, parse_duration
from jobyard_web.console.view import Html, View

_LONGEST_NAME = 100
_SCOPES: tuple[Scope, ...] = ("queue", "tenant", "key")


def _paths(action: str) -> list[str]:
    """Each takes the name in a parameter that is called after its scope, as in `/tenants/pause?tenant=acme`."""
    return [f"/{scope}s/{action}" for scope in _SCOPES]


@get(_paths("pause"))
async def ask_pause(view: NamedDependency[View]) -> Html:
    scope, name = _paused(view)
    in_force, warning = await get_pause(view.pool, name, scope), await _warning(view, scope, name)
    return await view.render("controls/pause.html", scope=scope, name=name, pause=in_force, warning=warning)


@post(_paths("pause"))
async def pause(view: NamedDependency[View]) -> Html:
    scope, name = _paused(view)
    in_force = await get_pause(view.pool, name, scope)
    try:
        duration = await pause_length(view, in_force.until if in_force else None)
        changed, lasts = await actions.pause(await view.operator(), scope, name, duration, seen=view.seen)
    except WrongState as stale:
        return view.ask_again(str(stale))
    length = "until somebody resumes it" if lasts is None else f"for {format_duration(lasts)}"
    if not changed:
        shorter = f"To make a pause shorter, resume the {scope} first."
        return view.done(f"{_brief(name)} was already paused {length}. {shorter}")
    return view.done(f"Paused {_brief(name)} {length}. Running jobs finish, and no more start.")


@post(_paths("resume"))
async def resume(view: NamedDependency[View]) -> Html:
    scope, name = _paused(view)
    changed = await actions.resume(await view.operator(), scope, name, seen=view.seen)
    return view.done(f"Resumed {_brief(name)}." if changed else f"{_brief(name)} was not paused.")


@get("/queues/limits")
async def limits(view: NamedDependency[View]) -> Html:
    if view.param("name") is None:
        return await _list(view, None)
    try:
        scope, name = _subject(view)
    except InvalidInput as mistake:
        return await _list(view, str(mistake))
    limit, warning = await get_limit(view.pool, scope, name), await _warning(view, scope, name)
    return await view.render("controls/limit.html", scope=scope, name=name, limit=limit, warning=warning)


@post("/queues/limits")
async def set_limit(view: NamedDependency[View]) -> Html:
    scope, name = _subject(view)
    weight = typed_weight(await view.field("weight"))
    typed = [await view.field(field) for field in ("concurrency", "rate", "per", "break_after")]
    limit = typed_limit(name, *typed, weighted=weight is not None)
    warning = await _warning(view, scope, name)
    try:
        changed = await actions.set_limit(await view.operator(), scope, limit, weight=weight, seen=_seen(view))
    except WrongState as stale:
        return view.ask_again(str(stale))
    notice = f"Limited {scope} {_brief(name)}." if changed else f"The {scope} {_brief(name)} had that limit already."
    return view.done(f"{notice} {warning}" if warning else notice, good=not warning)


@post("/queues/limits/remove")
async def remove_limit(view: NamedDependency[View]) -> Html:
    scope, name = _subject(view)
    changed = await actions.set_limit(await view.operator(), scope, Limit(name), seen=_seen(view))
    whose = f"{scope} {_brief(name)}"
    return view.done(f"Removed the limit of {whose}." if changed else f"The {whose} had no limit set.")


async def pause_length(view: View, until: datetime | None) -> timedelta | None:
    """The form for a pause that has an end, `until`, starts with a word that keeps it."""
    if (await view.field("duration") or "").strip().lower() != "unchanged":
        return await typed_length(view)
    if until is None or (left := until - await now(view.pool)) <= timedelta():
        raise WrongState("That pause has ended or lost its end since you looked. Say for how long to pause.")
    return left


async def typed_length(view: View) -> timedelta | None:
    """Of a pause: what was typed, or else what the button says."""
    length = await view.field("duration") or view.param("duration")
    return parse_duration(length, "The length") if length else None


async def _list(view: View, mistake: str | None) -> Html:
    listing = await list_limits(view.pool, after=view.param("after"))
    await view.look()
    status = 400 if mistake else 200
    return view.draw("controls/limits.html", status=status, listing=listing, mistake=mistake, live=not mistake)


async def _warning(view: View, scope: str, name: str) -> str | None:
    return unused_warning(await view.look(), name) if scope == "queue" else None


def _brief(name: str) -> str:
    """A notice is cut short, and a name of 1 KiB would leave no room for what happened to it."""
    return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}…"


def _seen(view: View) -> list[float | None] | None:
    try:
        return msgspec.json.decode(view.param("seen") or "null", type=list[float | None] | None)
    except msgspec.DecodeError:
        raise InvalidInput("The address is damaged. Go back, and reload the page.") from None


def _paused(view: View) -> tuple[Scope, str]:
    scope = next(scope for scope in _SCOPES if view.request.scope["path"].lstrip("/").startswith(scope))
    return scope, actions.checked_name(scope, view.required(scope))


def _subject(view: View) -> tuple[Scope, str]:
    asked, name = view.required("scope"), view.required("name")
    for scope in _SCOPES:
        if scope == asked:
            return scope, actions.checked_name(scope, name.strip().lower() if scope == "queue" else name)
    raise InvalidInput("A limit belongs to a queue, a tenant or a key. Go back, and reload the page.")


ROUTES = [ask_pause, pause, resume, limits, set_limit, remove_limit]
