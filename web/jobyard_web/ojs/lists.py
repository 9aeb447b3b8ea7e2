"""Routes for lists of jobs and dead letters, and for actions on all that a filter picks."""

import asyncio
from collections import Counter
from functools import partial
from typing import Any

from jobyard.errors import NotFound
from jobyard.operations.backlog import WAITS
from jobyard.operations.bulk import Action, get_bulk
from jobyard.operations.criteria import DeadCriteria, JobCriteria, typed_state
from jobyard.operations.dead_letters import failure_times
from jobyard.operations.erasure import erase
from jobyard.operations.job_rows import MOST_COUNTED, get_row, oldest_ids, page_of_rows
from jobyard.operations.reading import now
from jobyard.operations.selection import Subject, Ticked, count_bulk
from jobyard.store import actions, bulk, http_workers
from jobyard.store.connect.database import Row
from jobyard.values import checks
from jobyard.values.instants import parse_past
from jobyard_web.ojs import render, values
from jobyard_web.ojs.errors import invalid, unsupported
from jobyard_web.ojs.exchange import PAGING, PREFIX, Reply, Request, Routes
from jobyard_web.ojs.jobs import despite_callback, job_reply
from jobyard_web.ojs.messages import BulkRequest, EraseRequest, JobFilter, RetryRequest

routes = Routes()

_TRIES_AT_A_LOCK = 5
_ERASE_WITHIN = 10.0
_FILTERS = JobFilter.__struct_fields__
# Ids begin with the time, and have an index.
_SORTS = {"created_at": "id", "scheduled_at": "run_at", "priority": "priority"}


@routes.on("GET /admin/jobs", gives="Jobs", query=(*PAGING, *_FILTERS, "sort", "order"))
async def list_jobs(request: Request) -> Reply:
    """List jobs, newest first."""
    wanted = await _criteria(request, _filter(request))
    sort = values.checked("sort", checks.choice, request.query.get("sort", "created_at"), "It", _SORTS)
    return await _listing(request, wanted, _SORTS[sort])


@routes.on("GET /dead-letter", "GET /admin/dead-letter", gives="Jobs", query=(*PAGING, *_FILTERS, "order"))
async def list_dead_letters(request: Request) -> Reply:
    """List dead letters, the latest failure first."""
    return await _listing(request, DeadCriteria(await _criteria(request, _filter(request))), "finished_at")


@routes.on("GET /admin/dead-letter/stats")
async def count_dead_letters(request: Request) -> Reply:
    """Count dead letters by queue and by type."""
    counts = (await request.api.snapshots.take()).counts
    dead = {name: queue.dead for name, queue in counts.queues.items() if queue.dead}
    types = sum(dead.values(), Counter[str]())
    oldest, newest = await failure_times(request.pool)
    totals = {"total": types.total(), "by_queue": {name: of.total() for name, of in dead.items()}, "by_type": {**types}}
    return Reply(values.present({**totals, "oldest_at": oldest, "newest_at": newest, "counted_at": counts.at}))


@routes.on("GET /dead-letter/{id}", "GET /admin/dead-letter/{id}", gives="JobReply")
async def get_dead_letter(request: Request) -> Reply:
    """Get a dead letter."""
    await _dead_letter(request)
    return await job_reply(request, request.id)


@routes.on("POST /dead-letter/{id}/retry", "POST /admin/dead-letter/{id}/retry", takes=RetryRequest, gives="JobReply")
async def retry_dead_letter(request: Request) -> Reply:
    """Run a dead letter again, with all its attempts."""
    dead = await _dead_letter(request)
    await actions.retry_job(
        request.operator, request.id, seen=dead["finished_at"], despite_callback=despite_callback(request)
    )
    await http_workers.catch_up_workflow(request.pool, dead["workflow_id"])
    return await job_reply(request, request.id)


@routes.on("DELETE /dead-letter/{id}")
async def delete_dead_letter(request: Request) -> Reply:
    """Delete a dead letter."""
    dead = await _dead_letter(request)
    await actions.delete_dead_letter(request.operator, request.id)
    await http_workers.catch_up_workflow(request.pool, dead["workflow_id"])
    return Reply({"deleted": True, "job_id": str(request.id)})


@routes.on("DELETE /admin/dead-letter/{id}")
async def delete_silently(request: Request) -> Reply:
    """Delete a dead letter, and answer 204."""
    await delete_dead_letter(request)
    return Reply(None, 204)


@routes.on("POST /admin/jobs/bulk/retry", takes=BulkRequest)
async def retry_many(request: Request) -> Reply:
    """Retry the jobs that a filter picks. With no state in it, those are dead letters."""
    wanted = await _criteria(request, _confirmed(request), "filter")
    return await _apply(request, "retry", wanted if wanted.state else DeadCriteria(wanted))


@routes.on("POST /admin/dead-letter/retry", takes=BulkRequest)
async def retry_dead_letters(request: Request) -> Reply:
    """Retry the dead letters that a filter picks."""
    return await _apply(request, "retry", await _dead_among(request))


@routes.on("POST /admin/jobs/bulk/cancel", takes=BulkRequest)
async def cancel_many(request: Request) -> Reply:
    """Cancel the unfinished jobs that a filter picks."""
    return await _apply(request, "cancel", await _criteria(request, _confirmed(request), "filter"))


@routes.on("POST /admin/jobs/bulk/delete", "DELETE /admin/dead-letter", takes=BulkRequest)
async def delete_many(request: Request) -> Reply:
    """Delete the dead letters that a filter picks."""
    return await _apply(request, "delete", await _dead_among(request))


@routes.on("POST /admin/jobs/bulk/erase", takes=EraseRequest)
async def erase_many(request: Request) -> Reply:
    """Erase a tenant's or a tag's jobs in any state. With 202 it is not done, and goes on: ask again until 200."""
    asked = request.read(EraseRequest)
    subject = values.checked("tenant" if asked.tag is None else "tag", Subject.of, asked.tenant, asked.tag)
    if not asked.confirm:
        raise invalid("confirm", f"It must be true, because this erases every job with that {subject.kind} for good.")
    erased, unfinished = await erase(request.operator, subject, _ERASE_WITHIN)
    request.api.snapshots.outdate()
    reply = {"action": "erase", "succeeded": erased, "done": not unfinished}
    if unfinished:
        pending = unfinished.planned - unfinished.done
        return Reply(reply | {"pending": pending, "bulk_id": unfinished.id, "message": unfinished.outcome}, 202)
    return Reply(reply)


def _filter(request: Request) -> JobFilter:
    return values.convert({name: text for name, text in request.query.items() if name in _FILTERS}, JobFilter, "")


async def _criteria(request: Request, given: JobFilter, field: str = "") -> JobCriteria:
    """A type that ends in `*` is a prefix."""
    times = [name for name in _FILTERS if name.endswith(("since", "until")) and getattr(given, name) is not None]
    past = partial(parse_past, what="It", now=await now(request.pool)) if times else None

    def word(text: str) -> str:
        return checks.key(text.strip(), "It")

    readers: dict[str, Any] = {
        "state": lambda typed: typed_state(typed, by_program=True),
        "search": word,
        "tag": partial(checks.tag, what="It"),
        "tenant": partial(checks.tenant, what="It"),
        "limit_key": partial(checks.key, what="It"),
        "parent": checks.job_id,
        "worker": str,
        "release": word,
        "waiting": lambda typed: checks.choice(typed.strip().lower(), "It", WAITS),
        "message": word,
        **dict.fromkeys(times, past),
    }
    read: dict[str, Any] = {
        name: values.checked(values.below(field, name), reader, text)
        for name, reader in readers.items()
        if (text := getattr(given, name)) is not None
    }
    kind, prefix = (None, given.type[:-1]) if given.type and given.type.endswith("*") else (given.type or None, None)
    return JobCriteria(queue=given.queue or None, type=kind, type_prefix=prefix, **read)


async def _listing(request: Request, wanted: JobCriteria | DeadCriteria, sort_by: str) -> Reply:
    page = request.page()
    order = values.checked("order", checks.choice, request.query.get("order", "desc"), "It", ("asc", "desc"))
    rows, total = await page_of_rows(
        request.pool, wanted, sort_by=sort_by, descending=order == "desc", limit=page.limit, offset=page.offset
    )
    jobs = [render.job(row, unmasked=request.unmasked) for row in rows]
    # A list can be large, so the admin extension's name for it goes only there.
    name = "items" if request.path.startswith(f"{PREFIX}/admin/") else "jobs"
    return Reply({name: jobs, "pagination": page.describe(total)})


async def _dead_letter(request: Request) -> Row:
    """Raises unless the job is one."""
    row = await get_row(request.pool, request.id)
    if not row["dead_letter"]:
        raise NotFound(f"Job {request.id} is not a dead letter. It is {render.state_of(row)}.")
    return row


def _confirmed(request: Request) -> JobFilter:
    asked = request.read(BulkRequest)
    if not asked.confirm:
        raise invalid("confirm", "It must be true, because this acts on every job that the filter picks.")
    if JobCriteria(search=asked.filter.search).free_text:
        raise invalid("filter.search", "It must name whole fields, as in order=42. Free text also matches parts.")
    if asked.older_than is not None:
        values.moment(asked.older_than, "older_than")
        asked.filter.until = asked.older_than
    return asked.filter


async def _dead_among(request: Request) -> DeadCriteria:
    wanted = await _criteria(request, _confirmed(request), "filter")
    if wanted.state not in (None, "discarded"):
        raise unsupported("this action on jobs that are not dead letters", "filter.state")
    return DeadCriteria(wanted)


async def _apply(request: Request, action: Action, wanted: JobCriteria | DeadCriteria) -> Reply:
    """It is a bulk action like the console's, and goes on if the caller gives up waiting."""
    ids = await oldest_ids(request.pool, wanted, unfinished_only=action == "cancel")
    reply: dict[str, object] = {"action": action, "matched": len(ids), "has_more": len(ids) == MOST_COUNTED}
    if not ids:
        return Reply(reply | {"succeeded": 0, "failed": 0})
    report = await count_bulk(request.pool, action, Ticked(ids, dead_only=isinstance(wanted, DeadCriteria)))
    await bulk.start(request.operator, report.id, despite_callback=despite_callback(request))
    tries = 0
    while tries < _TRIES_AT_A_LOCK and (rest := await bulk.advance(request.pool, report.id)) is not None:
        await asyncio.sleep(rest)
        tries = tries + 1 if (await get_bulk(request.pool, report.id)).held_up else 0
    report = await get_bulk(request.pool, report.id)
    request.api.snapshots.outdate()
    pending = len(report.unstopped.get("running", ())) + (report.total - report.handled if report.under_way else 0)
    reply |= {"succeeded": report.done, "failed": report.total - report.done - pending}
    if report.done < report.total:
        reply |= {"pending": pending, "bulk_id": report.id, "message": report.outcome}
    return Reply(reply, 202 if report.under_way else 200)
