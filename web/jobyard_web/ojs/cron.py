"""Routes for cron entries, which are jobyard's schedules."""

from typing import Any

import msgspec

from jobyard.operations import payloads
from jobyard.schedule.declare import schedule_name
from jobyard.schedule.info import ScheduleInfo
from jobyard.schedule.rule import read_rule
from jobyard.schedule.wall_clock import zone
from jobyard.store import schedules
from jobyard_web.ojs import values
from jobyard_web.ojs.envelope import read_template
from jobyard_web.ojs.errors import invalid
from jobyard_web.ojs.exchange import PAGING, Reply, Request, Routes
from jobyard_web.ojs.messages import CronChange, CronRequest
from jobyard_web.ojs.queues import pause_length

routes = Routes()

_OVERLAPS = {"cancel_previous": "cancel", "enqueue": "queue"}
_OVERLAP_NAMES = {ours: theirs for theirs, ours in _OVERLAPS.items()}


@routes.on("POST /cron", takes=CronRequest)
async def save(request: Request) -> Reply:
    """Create a schedule, or update the one of that name."""
    asked = request.read(CronRequest)
    name = values.checked("name", schedule_name, asked.name)
    if (expression := asked.expression or asked.cron) is None:
        raise invalid("expression", "It is required.")
    rule = values.checked("expression" if asked.expression else "cron", read_rule, expression)
    tz = values.checked("timezone", zone, asked.timezone or "UTC").key

    field = "job_template" if asked.job_template else ""
    incoming = read_template(asked.job_template or request.body, field, kept=None if field else {})
    if incoming.job.run_at or incoming.job.expires_at:
        raise invalid(values.below(field, "options"), "A time would be the same for every run. Use one like +PT5M.")
    overlap = asked.overlap_policy or "skip"
    definition = schedules.Definition(
        name=name,
        rule=msgspec.structs.replace(rule, tz=tz),
        job=incoming.job,
        overlap=_OVERLAPS.get(overlap, overlap),
        expires_after=incoming.expires_in,
    )
    await schedules.save(request.operator, definition)
    await _enable(request, name, asked.enabled)
    return Reply(await _entry(request, name), 201)


@routes.on("GET /cron", query=PAGING)
async def list_all(request: Request) -> Reply:
    """List the schedules, those in workers' code included."""
    page = request.page(1000)
    found = [schedule for schedule in await schedules.find_all(request.pool) if schedule.status != "deleted"]
    entries = [_shown(schedule) for schedule in page.of(found)]
    return Reply({**dict.fromkeys(("crons", "cron_jobs", "entries"), entries), "pagination": page.describe(len(found))})


@routes.on("GET /cron/{name}")
async def get(request: Request) -> Reply:
    """Get a schedule."""
    return Reply(await _entry(request, request.named))


@routes.on("PATCH /cron/{name}", takes=CronChange)
async def change(request: Request) -> Reply:
    """Pause or resume a schedule."""
    await _enable(request, request.named, request.read(CronChange).enabled)
    return await get(request)


@routes.on("DELETE /cron/{name}")
async def delete(request: Request) -> Reply:
    """Delete a schedule, but not its jobs."""
    entry = await _entry(request, request.named)
    await schedules.delete(request.operator, request.named)
    return Reply(entry | {"deleted": True})


async def _enable(request: Request, name: str, enabled: bool | None) -> None:
    if enabled:
        await schedules.resume(request.operator, name)
    elif enabled is not None:
        await schedules.pause(request.operator, name, pause_length(request))
    request.api.upkeep.scheduler.wake()


async def _entry(request: Request, name: str) -> dict[str, Any]:
    entry = _shown(await schedules.get(request.pool, name))
    return {**entry, "cron": entry, "cron_job": entry}


def _shown(schedule: ScheduleInfo) -> dict[str, Any]:
    args = payloads.masked_schedule(schedule).args
    args = args if isinstance(args, list) else [args]
    job = {"type": schedule.type, "args": args, "options": {"queue": schedule.queue}}
    return values.present(
        {
            "name": schedule.name,
            "expression": schedule.rule,
            "cron": schedule.rule,
            "description": schedule.words,
            "timezone": schedule.tz,
            "overlap_policy": _OVERLAP_NAMES.get(schedule.overlap, schedule.overlap),
            "enabled": schedule.status != "paused",
            "status": schedule.status,
            "paused_until": schedule.paused_until,
            "paused_by": schedule.paused_by,
            "pause_reason": schedule.pause_reason,
            **job,
            "queue": schedule.queue,
            "job_template": None if schedule.workflow else job,
            "workflow": schedule.workflow,
            "created_at": schedule.created_at,
            "next_run_at": schedule.next_at,
            "last_run_at": schedule.runs[0].fired_at if schedule.runs else None,
            "run_count": schedule.fired_runs,
        }
    )
