"""Pages for pauses and limits."""

from datetime import datetime, timedelta
from typing import Literal, TypeAlias

import msgspec
from litestar import get, post
from litestar.di import NamedDependency

from jobyard.errors import InvalidInput, WrongState
from jobyard.limit import Limit
from jobyard.operations.limits import get_limit, get_pause, list_limits, typed_limit
from jobyard.operations.reading import now
from jobyard.operations.unused_queues import unused_warning
from jobyard.store import actions
from jobyard.values import checks
from jobyard.values.durations import format_duration, parse_duration
from jobyard_web.console.view import Html, View

_Figures: TypeAlias = tuple[float | None, float | None, float | None]


@get("/queues/pause")
async def ask_pause(view: NamedDependency[View]) -> Html:
    queue = checks.queue_name(view.required("queue"))
    warning = unused_warning(await view.look(), queue)
    return await view.render(
        "controls/pause.html", queue=queue, pause=await get_pause(view.pool, queue), warning=warning
    )


@post("/queues/pause")
async def pause(view: NamedDependency[View]) -> Html:
    queue = checks.queue_name(view.required("queue"))
    in_force = await get_pause(view.pool, queue)
    try:
        duration = await pause_length(view, in_force.until if in_force else None)
        changed, lasts = await actions.pause(await view.operator(), "queue", queue, duration, seen=view.seen)
    except WrongState as stale:
        return view.ask_again(str(stale))
    length = "until somebody resumes it" if lasts is None else f"for {format_duration(lasts)}"
    if not changed:
        return view.done(f"{queue} was already paused {length}. To make a pause shorter, resume the queue first.")
    return view.done(f"Paused {queue} {length}. Running jobs finish, and no more start.")


@post("/queues/resume")
async def resume(view: NamedDependency[View]) -> Html:
    queue = view.required("queue")
    changed = await actions.resume(await view.operator(), "queue", queue, seen=view.seen)
    return view.done(f"Resumed {queue}." if changed else f"{queue} was not paused.")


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
    limit = typed_limit(name, await view.field("concurrency"), await view.field("rate"), await view.field("per"))
    warning = await _warning(view, scope, name)
    try:
        changed = await actions.set_limit(await view.operator(), scope, limit, seen=_seen(view))
    except WrongState as stale:
        return view.ask_again(str(stale))
    notice = f"Limited {scope} {name}." if changed else f"The {scope} {name} had that limit already."
    return view.done(f"{notice} {warning}" if warning else notice, good=not warning)


@post("/queues/limits/remove")
async def remove_limit(view: NamedDependency[View]) -> Html:
    scope, name = _subject(view)
    changed = await actions.set_limit(await view.operator(), scope, Limit(name), seen=_seen(view))
    return view.done(f"Removed the limit of {scope} {name}." if changed else f"The {scope} {name} had no limit set.")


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


def _seen(view: View) -> _Figures | None:
    try:
        return msgspec.json.decode(view.param("seen") or "null", type=_Figures | None)
    except msgspec.DecodeError:
        raise InvalidInput("The address is damaged. Go back, and reload the page.") from None


def _subject(view: View) -> tuple[Literal["queue", "key"], str]:
    match view.required("scope"):
        case "queue":
            return "queue", checks.queue_name(view.required("name").strip().lower())
        case "key":
            return "key", checks.key(view.required("name"), "The key")
    raise InvalidInput("A limit belongs to a queue or to a key. Go back, and reload the page.")


ROUTES = [ask_pause, pause, resume, limits, set_limit, remove_limit]
