"""Pages for bulk actions: the count, the confirmation, the progress and the report, all at one address."""

import asyncio
from typing import cast

from litestar import get, post
from litestar.di import NamedDependency

from jobyard.errors import DatabaseError, WrongState
from jobyard.operations.bulk import Action, Bulk, get_bulk, list_bulks, trial_jobs, unstopped_jobs
from jobyard.operations.bulk_wording import SKIPS, VERBS
from jobyard.operations.criteria import DeadCriteria, JobCriteria
from jobyard.operations.questions import named_by
from jobyard.operations.selection import Subject, Ticked, count_bulk
from jobyard.store import bulk
from jobyard.values import checks
from jobyard.values.parsers import whole_number
from jobyard_web.console.jobs import filter_of
from jobyard_web.console.view import Html, Page, View

_AT_ONCE = 100


@get("/bulk")
async def show(view: NamedDependency[View]) -> Html:
    if view.param("id") is None:
        return await view.render("bulk/list.html", bulks=await list_bulks(view.pool))
    found = await get_bulk(view.pool, _id(view))
    if found.state == "counted":
        return await view.render("bulk/confirm.html", bulk=found, named=await named_by(view.pool, found))
    tried, unstopped = await trial_jobs(view.pool, found), await unstopped_jobs(view.pool, found)
    return await view.render("bulk/progress.html", bulk=found, tried=tried, unstopped=unstopped, skips=SKIPS)


@post("/bulk/jobs")
async def on_jobs(view: NamedDependency[View]) -> Html:
    action = cast("Action", checks.choice(view.required("action"), "The action", VERBS))
    return await begin(view, action, await filter_of(view))


@post("/bulk/erase")
async def erase(view: NamedDependency[View]) -> Html:
    counted = await count_bulk(view.pool, "erase", Subject.of(view.param("tenant"), view.param("tag")))
    return view.redirect(_address(view, counted))


@post("/bulk/start")
async def start(view: NamedDependency[View]) -> Html:
    typed = await view.field("rate")
    rate = whole_number(1, bulk.FASTEST)(typed, "The rate") if typed else None
    return await _start(view, await get_bulk(view.pool, _id(view)), rate, await view.field("despite_callback") == "yes")


@post("/bulk/stop")
async def stop(view: NamedDependency[View]) -> Html:
    stopped = await bulk.stop(await view.operator(), _id(view))
    view.backend.bulks.wake()
    return view.done("Stopped. No more jobs are touched." if stopped else "It had already ended.")


async def begin(view: View, action: Action, matches: JobCriteria | DeadCriteria, *, trial: bool = False) -> Html:
    """Count every match or the ticked jobs, as the request says.

    Only a retry or a run of ticked ones does not ask, unless a failure callback has run.
    """
    every = view.param("every") == "yes"
    which = matches if every else await _ticked(view, dead_only=isinstance(matches, DeadCriteria))
    counted = await count_bulk(view.pool, action, which, trial=trial)
    if not (every or trial or action in ("cancel", "delete") or counted.behind_callbacks):
        return await _start(view, counted, None, False)
    if not counted.eligible:
        nothing = f"{VERBS[action][0]} applies to none of the jobs that match, so nothing was changed."
        raise WrongState(" ".join([nothing, *(counted.warnings if counted.total else [])]))
    return view.redirect(_address(view, counted))


async def _start(view: View, counted: Bulk, rate: int | None, despite_callback: bool) -> Html:
    await bulk.start(await view.operator(), counted.id, rate=rate, despite_callback=despite_callback)
    if counted.total <= _AT_ONCE and not (rate or counted.trial_size):
        try:
            ended = await _see_through(view, counted)
        except DatabaseError:
            return view.done("It is confirmed, and goes on by itself.", good=False, to=_address(view, counted))
        # Only the report can follow running jobs to their end.
        if not (ended.under_way or "running" in ended.unstopped):
            gone = counted.action == "delete" and view.back.startswith("/jobs/")  # The job's own page went with it.
            return view.done(ended.outcome, good=ended.flawless, to="/dead-letters" if gone else None)
    view.backend.bulks.wake()
    view.backend.snapshots.outdate()
    return view.redirect(_address(view, counted))


async def _see_through(view: View, small: Bulk) -> Bulk:
    """To its end, unless it meets a lock or a running job. A server's driver may have its only batch in hand."""
    while True:
        await bulk.advance(view.pool, small.id)
        small = await get_bulk(view.pool, small.id)
        if small.held_up or small.unstopped or not small.under_way:
            return small
        await asyncio.sleep(0.02)


def _address(view: View, counted: Bulk) -> str:
    return view.url("/bulk", id=counted.id, back=view.back).removeprefix(view.root)


async def _ticked(view: View, *, dead_only: bool) -> Ticked:
    """The job of a row's own button, or else the ticked ones."""
    one = view.param("id")
    ids = [one] if one else (await view.request.form()).getall("id", [])
    if not ids:
        raise WrongState("Tick at least one row first.")
    return Ticked(ids, dead_only, view.seen)


def _id(view: View) -> int:
    return whole_number(1, 10**18)(view.required("id"), "The id")


PAGE = Page("Bulk actions", "/bulk", [show, on_jobs, erase, start, stop])
