"""Pages for jobs: the list, and each job's own."""

from contextlib import suppress

from litestar import get, post
from litestar.di import NamedDependency
from litestar.params import FromPath
from litestar.response import Stream

from jobyard.errors import InvalidInput, NotFound
from jobyard.info import STATES
from jobyard.operations.audit import AuditCriteria, list_audit
from jobyard.operations.criteria import JobCriteria
from jobyard.operations.family import family_of
from jobyard.operations.job_logs import get_job_logs
from jobyard.operations.jobs import LONG_LOOK, QUICK_LOOK, get_job_detail, list_jobs
from jobyard.operations.retry_from import can_retry
from jobyard.operations.stretches import is_tag
from jobyard.operations.verdicts import verdicts
from jobyard.operations.waiting import twin_of, why_waiting
from jobyard.operations.wording import cancel_outcome
from jobyard.operations.workflows import get_workflow
from jobyard.store import actions
from jobyard.store.retry_obstacles import of_cancelled_workflow
from jobyard.values import checks
from jobyard_web.console import checkpoints, editing
from jobyard_web.console.callbacks import ask_about_callbacks
from jobyard_web.console.export import download
from jobyard_web.console.stack import stack
from jobyard_web.console.view import Html, Page, View, question

_FILTERS = JobCriteria.__dataclass_fields__.keys() - {"search", "type_prefix"}


async def filter_of(view: View) -> JobCriteria:
    given = {name: view.param(name) for name in _FILTERS}
    return JobCriteria.typed(await view.now(), search=view.param("q"), **given)


def time_limit_of(view: View) -> float:
    """Whoever types a search would rather wait than be told that it has not looked far."""
    return LONG_LOOK if view.param("look") == "further" or view.param("q") else QUICK_LOOK


@get("/jobs")
async def jobs(view: NamedDependency[View]) -> Html:
    # A trace id, or a UUID among the arguments, looks just like an id.
    with suppress(InvalidInput, NotFound):
        return view.redirect(f"/jobs/{(await get_job_detail(view.pool, view.param('q') or '')).info.id}")
    with suppress(InvalidInput, NotFound):
        return view.redirect(f"/workflows/{(await get_workflow(view.pool, view.param('q') or '')).id}")
    wanted = await filter_of(view)
    time_limit = time_limit_of(view)
    listing = await list_jobs(view.pool, wanted, after=view.param("after"), time_limit=time_limit)
    if listing.searched and not listing.items and time_limit == QUICK_LOOK and _expects_matches(wanted):
        time_limit = LONG_LOOK
        listing = await list_jobs(view.pool, wanted, after=view.param("after"), time_limit=time_limit)
    # A page that is costly to make is not made again and again.
    live = not (wanted.search or listing.searched or time_limit == LONG_LOOK)
    is_a_tag = wanted.search and wanted.search != wanted.tag and await is_tag(view.pool, wanted.search)
    # A notification's link opens this list, so it repeats what is wrong with the type.
    about = [each for each in verdicts(await view.look()) if each.type == wanted.type] if wanted.type else []
    return await view.render(
        "jobs/list.html", wanted=wanted, listing=listing, states=STATES, live=live, is_a_tag=is_a_tag, verdicts=about
    )


@get("/jobs/export")
async def export(view: NamedDependency[View]) -> Stream:
    return await download(view, await filter_of(view))


def _expects_matches(wanted: JobCriteria) -> bool:
    """It comes from a count or from a job, so there are matches, however far back."""
    named = wanted.tag or wanted.tenant or wanted.limit_key or wanted.worker or wanted.release
    return bool(named or wanted.unfinished or wanted.by_failure or wanted.by_crash or wanted.by_completion)


@get("/jobs/{job_id:str}")
async def job(view: NamedDependency[View], job_id: FromPath[str]) -> Html:
    detail = await get_job_detail(view.pool, job_id)
    wait, twin = await why_waiting(view.pool, detail), await twin_of(view.pool, detail)
    deeds = (await list_audit(view.pool, AuditCriteria(target=str(detail.info.id)))).items
    info, family = detail.info, await family_of(view.pool, detail.info)
    orphaned = info.dead_letter and info.workflow_id and await of_cancelled_workflow(view.pool, [info.id])
    all_logs = view.param("logs") == "all"
    logs = await get_job_logs(view.pool, info.id, latest=1000 if all_logs else 3)
    found = verdicts(await view.look()) if info.state == "active" else []
    return await view.render(
        "jobs/job.html",
        detail=detail,
        job=info,
        wait=wait,
        twin=twin,
        trouble=next((each for each in found if each.job == info.id), None),
        deeds=deeds,
        family=family,
        orphaned=orphaned,
        logs=logs,
        waterfall=await checkpoints.waterfall_of(view, info),
        retriable=can_retry(info) and not orphaned,
        live=not all_logs,
    )


@question("/jobs/{job_id:str}/retry")
async def retry(view: NamedDependency[View], job_id: FromPath[str]) -> Html:
    if asking := await ask_about_callbacks(view, [checks.job_id(job_id)]):
        return asking
    await actions.retry_job(await view.operator(), job_id, seen=view.seen, despite_callback=view.confirmed)
    return view.done("The job is due now.")


@post("/jobs/{job_id:str}/activate")
async def activate(view: NamedDependency[View], job_id: FromPath[str]) -> Html:
    await actions.activate_job(await view.operator(), job_id)
    return view.done("Activated the job.")


@post("/jobs/{job_id:str}/cancel")
async def cancel(view: NamedDependency[View], job_id: FromPath[str]) -> Html:
    await actions.cancel_job(await view.operator(), job_id)
    instead = cancel_outcome("The job", (await get_job_detail(view.pool, job_id)).info.state)
    return view.done(instead or "Cancelled the job.", good=not instead)


PAGE = Page("Jobs", "/jobs", [jobs, export, job, stack, retry, activate, cancel, *editing.ROUTES, *checkpoints.ROUTES])
