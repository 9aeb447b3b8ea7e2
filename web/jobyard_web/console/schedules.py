"""Pages for schedules, to pause, run, reschedule and delete them."""

from litestar import get, post
from litestar.di import NamedDependency

from jobyard.errors import InvalidInput, WrongState
from jobyard.operations import schedules as reading
from jobyard.schedule import ScheduleInfo
from jobyard.store import schedules as store
from jobyard.values.durations import format_duration
from jobyard_web.console.controls import pause_length
from jobyard_web.console.view import Html, Page, View, question


@get("/schedules")
async def schedules(view: NamedDependency[View]) -> Html:
    if view.param("name"):
        return await view.render("schedules/schedule.html", schedule=await _named(view), about=reading)
    await view.look()
    listing = await reading.list_schedules(
        view.pool, search=view.param("q"), tag=view.param("tag"), after=view.param("after")
    )
    return await view.render("schedules/list.html", listing=listing, about=reading)


@get("/schedules/pause")
async def ask_pause(view: NamedDependency[View]) -> Html:
    return await view.render("schedules/pause.html", schedule=await _named(view), about=reading)


@post("/schedules/pause")
async def pause(view: NamedDependency[View]) -> Html:
    name = view.required("name")
    try:
        duration = await pause_length(view, (await _named(view)).paused_until)
        changed = await store.pause(await view.operator(), name, duration, seen=view.seen)
    except WrongState as stale:
        return view.ask_again(str(stale))
    length = f" for {format_duration(duration.total_seconds())}" if duration else ""
    paused = f"Paused {name}{length}. Its jobs go on, and it makes no more."
    return view.done(paused if changed else f"{name} was already paused.")


@post("/schedules/resume")
async def resume(view: NamedDependency[View]) -> Html:
    name = view.required("name")
    changed = await store.resume(await view.operator(), name, seen=view.seen)
    return view.done(f"Resumed {name}." if changed else f"{name} was not paused.")


@post("/schedules/run")
async def run(view: NamedDependency[View]) -> Html:
    name = view.required("name")
    sent = await store.run_now(await view.operator(), name, seen=view.seen)
    if sent.duplicate:
        return view.done(f"{sent.id} has the same unique key, and stands in for a run of {name}.")
    return view.done(f"Enqueued a run of {name}.")


@get("/schedules/reschedule")
async def try_rule(view: NamedDependency[View]) -> Html:
    """Shows what a rule means before it can be saved."""
    found = await _named(view)
    preview = refusal = None
    if rule := view.param("rule"):
        try:
            preview = reading.preview(found, rule, view.param("tz"), (await view.look()).now)
        except InvalidInput as error:
            refusal = str(error)
    return await view.render(
        "schedules/reschedule.html", schedule=found, preview=preview, refusal=refusal, about=reading
    )


@post("/schedules/reschedule")
async def reschedule(view: NamedDependency[View]) -> Html:
    """The address has the rule that was previewed. If the fields hold another, that is previewed first."""
    name, rule, tz = view.required("name"), view.param("rule"), view.param("tz")
    typed = {field: view.typed.get(field, shown or "").strip() for field, shown in (("rule", rule), ("tz", tz))}
    anew = view.here(seen=None, **typed)
    if rule is None:
        return view.redirect(anew)
    if typed != {"rule": rule.strip(), "tz": (tz or "").strip()}:
        return view.done("Nothing was saved, because the fields changed after the preview.", good=False, to=anew)
    try:
        changed = await store.reschedule(await view.operator(), name, rule, tz, seen=view.seen)
    except WrongState as stale:
        return view.ask_again(str(stale))
    notice = f"Rescheduled {name}." if changed else f"{name} had that rule already."
    return view.done(notice, to=f"/schedules?name={name}")


@post("/schedules/revert")
async def revert(view: NamedDependency[View]) -> Html:
    name = view.required("name")
    changed = await store.revert(await view.operator(), name, seen=view.seen)
    return view.done(f"{name} uses the code's rule again." if changed else f"{name} had the code's rule already.")


@question("/schedules/delete")
async def delete(view: NamedDependency[View]) -> Html:
    name = view.required("name")
    if not view.confirmed:
        return await view.render("schedules/delete.html", schedule=await _named(view))
    await store.delete(await view.operator(), name, seen=view.seen)
    return view.done(f"Deleted {name}.", to="/schedules")


async def _named(view: View) -> ScheduleInfo:
    await view.look()  # First, because the page's buttons say that they have seen all up to the snapshot's time.
    return await reading.get_schedule(view.pool, view.required("name"))


PAGE = Page(
    "Schedules",
    "/schedules",
    [schedules, ask_pause, pause, resume, run, try_rule, reschedule, revert, delete],
    alerts=lambda snapshot: sum(snapshot.schedules[standing] for standing in ("broken", "late", "undeclared")),
)
