"""Routes for HTTP workers: fetch and heartbeat."""

import asyncio
import zlib
from collections.abc import Sequence
from time import monotonic
from typing import Any

from jobyard.errors import DatabaseError
from jobyard.store import http_workers
from jobyard.store.connect.database import Row
from jobyard.store.http_workers import HttpWorker
from jobyard.values import checks, parsers, storable
from jobyard_web.ojs import render, values
from jobyard_web.ojs.errors import invalid
from jobyard_web.ojs.exchange import Reply, Request, Routes
from jobyard_web.ojs.messages import FetchRequest, HeartbeatRequest

routes = Routes()

DEFAULT_LEASE = 1800.0
_ROUNDS = 8
_CATCH_UPS = 3
_LOOK_EVERY = 0.5  # The look also notes that the worker is there.
_MOST_WELL_FED = 1000
_LONGEST_TIMER = 2**31 - 1  # In JavaScript, a timer of more milliseconds fires at once.
_SETTING_ASIDE = 2.0  # Seconds for which a fetch that has no job yet works its way past used-up keys.


@routes.on("POST /workers/fetch", takes=FetchRequest, gives="Jobs")
async def fetch(request: Request) -> Reply:
    """Lease up to `count` jobs, from the queues in the order given."""
    asked = request.read(FetchRequest)
    most = min(asked.count or asked.batch_size or 1, http_workers.MOST_AT_ONCE)
    worker = _describe(request, asked.worker_id, list(dict.fromkeys(asked.queues)), most)
    rows: list[Row] = []
    try:
        await _lease(request, worker, most, (asked.visibility_timeout_ms or 0) / 1000 or DEFAULT_LEASE, rows)
    except DatabaseError:
        if not rows:  # Those that it has got would otherwise sit out their leases.
            raise
    request.api.attempts.began(rows)
    jobs: list[dict[str, Any]] = [render.job(row, unmasked="everything") | {"worker_id": worker.name} for row in rows]
    # To the specification and to Ruby, `timeout` is in seconds. JavaScript's worker, which does not say what it is,
    # reads no other field, and takes this one for milliseconds.
    if request.from_sdk and not worker.version.startswith("ojs-ruby"):
        for job in jobs:
            if 0 < job.get("timeout_ms", 0) <= _LONGEST_TIMER:
                job["timeout"] = job["timeout_ms"]
    return Reply({"jobs": jobs})


async def _lease(request: Request, worker: HttpWorker, most: int, seconds: float, rows: list[Row]) -> None:
    """It goes round again after a short claim, which may have set a limited key aside and so uncovered other jobs."""

    async def take_from(queue: str, *, unless_behind: bool = False) -> bool:
        with request.api.turns.borrow(queue) as turns:
            leased, set_aside = await http_workers.lease(
                request.pool, worker, queue, most - len(rows), seconds, turns, unless_behind=unless_behind
            )
        rows.extend(leased)
        return set_aside

    well_fed = request.api.well_fed
    if well_fed.get(worker, 0) > monotonic():
        await take_from(worker.queues[0], unless_behind=True)
        if len(rows) == most:
            return
    well_fed.pop(worker, None)
    rounds, catch_ups, moved, deadline = 0, 0, False, monotonic() + _SETTING_ASIDE
    while rounds < _ROUNDS:
        rounds += 1
        ready, behind = await http_workers.look(request.pool, worker)
        nothing = not ready and not rows
        if (behind or moved) and (not catch_ups or (catch_ups < _CATCH_UPS and nothing)):
            await asyncio.sleep(0.005 * catch_ups)  # Another process may be in the middle of that work.
            moved, _ = await request.api.upkeep.promoter.advance(at_once=nothing)
            catch_ups += 1
            continue
        for queue in ready:
            set_aside = await take_from(queue)
            if len(rows) == most:
                if queue == worker.queues[0]:
                    if len(well_fed) >= _MOST_WELL_FED:
                        well_fed.clear()
                    well_fed[worker] = monotonic() + _LOOK_EVERY
                return
            if set_aside and not rows and monotonic() < deadline:
                rounds = 0
        if not ready:
            return


@routes.on("POST /workers/heartbeat", takes=HeartbeatRequest)
async def heartbeat(request: Request) -> Reply:
    """Extend the leases of the jobs listed, and hear whether to go on: `running`, `quiet` or `terminate`."""
    told = request.read(HeartbeatRequest)
    counted = told.active_jobs if isinstance(told.active_jobs, list) else []
    listed = {*counted, *(told.active_job_ids or ()), *(told.job_ids or ()), *([told.job_id] if told.job_id else ())}
    if told.worker_id is None and not listed:
        raise invalid("worker_id", "It is required.")
    ids = [values.checked("active_jobs", checks.job_id, text) for text in listed]
    worker = None
    if told.worker_id:
        worker = _describe(request, told.worker_id, told.queues or (), told.concurrency or 1, told.pid or 0)
    seconds = (told.visibility_timeout_ms or 0) / 1000 or None
    lists_all = told.active_job_ids is not None or isinstance(told.active_jobs, list) or told.active_jobs == 0
    heard = await http_workers.heartbeat(request.pool, worker, ids, seconds, lists_all=lists_all)
    for job_id in heard.answered:
        await request.api.attempts.end_as_kept(job_id)
    return Reply(
        {
            "state": heard.signal,
            "directive": "" if heard.signal == "running" else heard.signal,
            "acknowledged": True,
            "jobs_extended": sorted(map(str, heard.extended)),
            "server_time": heard.now,
        }
    )


def _describe(request: Request, name: str | None, queues: Sequence[str], slots: int, pid: int = 0) -> HttpWorker:
    host = (request.scope.get("client") or ["unknown"])[0]
    version = request.headers.get("user-agent", "").partition(" ")[0][:60] or "unknown"
    caller = request.caller
    said = request.headers.get("jobyard-release", "").strip()
    release = values.checked("Jobyard-Release", parsers.release, said, "The release") if said else None
    made_up = f"unnamed@{host}:{zlib.crc32((' '.join((caller, *queues)) + said).encode()):08x}"
    return HttpWorker(
        name or made_up, host, storable.escape(version), caller, tuple(queues), slots, pid, name is None, release
    )
