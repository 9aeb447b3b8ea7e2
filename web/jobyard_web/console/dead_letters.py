"""Dead letters, to retry or delete."""

from uuid import UUID

from litestar import get, post
from litestar.di import NamedDependency

from jobyard import checks
from jobyard.errors import WrongState
from jobyard.operations.dead_letters import dead_among, list_dead_letters
from jobyard.operations.wording import count
from jobyard.store import actions
from jobyard_web.console.jobs import filter_of
from jobyard_web.console.view import Html, Page, View


@get("/dead-letters")
async def dead_letters(view: NamedDependency[View]) -> Html:
    wanted = filter_of(view)
    listing = await list_dead_letters(view.pool, wanted, after=view.param("after"))
    return await view.render("dead_letters/page.html", wanted=wanted, listing=listing)


@post("/dead-letters/retry")
async def retry(view: NamedDependency[View]) -> Html:
    ids = await _chosen(view)
    retried = await actions.retry_jobs(await view.operator(), [job.id for job in await dead_among(view.pool, ids)])
    return _report(view, "Retried", len(retried), len(ids))


@post("/dead-letters/delete")
async def delete(view: NamedDependency[View]) -> Html:
    ids = await _chosen(view)
    if view.confirmed:
        deleted = await actions.delete_dead_letters(await view.operator(), ids)
        # A deleted job's own page is gone.
        return _report(view, "Deleted", len(deleted), len(ids), "/dead-letters" if "/jobs/" in view.back else None)
    if found := await dead_among(view.pool, ids):
        return await view.render("dead_letters/delete.html", jobs=found)
    return _report(view, "Deleted", 0, len(ids))


async def _chosen(view: View) -> set[UUID]:
    """The job of a row's own button, or else the ticked ones."""
    one = view.param("id")
    ids = [one] if one else (await view.request.form()).getall("id", [])
    if not ids:
        raise WrongState("Tick at least one dead letter first.")
    return set(map(checks.job_id, ids))


def _report(view: View, verb: str, changed: int, asked: int, to: str | None = None) -> Html:
    skipped = f" Skipped {count(asked - changed, 'job')}: already retried or deleted." if changed < asked else ""
    return view.done(f"{verb} {count(changed, 'dead letter')}.{skipped}", good=not skipped, to=to)


PAGE = Page("Dead letters", "/dead-letters", [dead_letters, retry, delete], lambda snapshot: snapshot.dead_letters)
