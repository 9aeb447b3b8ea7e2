"""Routes for an HTTP worker's answer about its attempt: ack and nack."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from msgspec.structs import replace

from jobyard.errors import InvalidInput, NotFound, WrongState
from jobyard.info import Failure
from jobyard.operations.job_rows import get_row, parents_masker
from jobyard.operations.payloads import Payloads
from jobyard.security.masking import Masker
from jobyard.store import failures, http_workers, outcomes
from jobyard.store.connect.database import Row
from jobyard.store.connect.url import Address
from jobyard.upkeep.http_attempts import Answer, Settled
from jobyard.values import storable
from jobyard.values.stored_options import read_options
from jobyard_web.ojs import render, values
from jobyard_web.ojs.errors import invalid
from jobyard_web.ojs.exchange import Reply, Request, Routes
from jobyard_web.ojs.messages import AckRequest, JobError, NackRequest, Outcome, SnoozeRequest

routes = Routes()

_LARGEST_DETAILS = 4096
_TRACES = ("backtrace", "traceback", "stack")
_NO_HANDLER = ("handler_not_found", "handlernotfound")
_THREE_HEARTBEATS = 45.0  # of the Ruby SDK, in seconds


@routes.on("POST /workers/ack", takes=AckRequest)
async def ack(request: Request) -> Reply:
    """Complete a job."""
    told = values.decode_leniently(request.body, AckRequest)
    request.named = told.job_id
    job_id, answer = request.id, Answer.ack(told.result)
    plain = http_workers.Ack(job_id, _named_worker(told), told.attempt, answer.result)
    if answer.note is None and (at := await request.api.attempts.complete_plainly(plain)):
        return Reply({"acknowledged": True, **_ids({"id": job_id}), "state": "completed", "completed_at": at})

    job = await _claimed_job(request, told)
    settled = job and await _end(request, told, job, replace(answer, duration=job["duration"]))
    if not job or not settled or settled.state == "cancelled":
        raise _conflict(await get_row(request.pool, request.id))
    reply = {"acknowledged": True, **_ids(job), "state": settled.state}
    return Reply(reply | {"completed_at": job["now"]} if settled.state == "completed" else reply)


@routes.on("POST /workers/nack", takes=NackRequest)
async def nack(request: Request) -> Reply:
    """Fail an attempt or, with `requeue` or `snooze`, hand the job back without using one."""
    told = values.decode_leniently(request.body, NackRequest)
    job = await _claimed_job(request, told)
    settled = job and await _end(request, told, job, await _nack(request, told, job))
    if not job or not settled:
        return await _late_nack(request, told)
    if settled.state == "cancelled" and not request.from_sdk:
        raise _conflict(await get_row(request.pool, job["id"]))

    refunded = (told.requeue or told.snooze is not None) and settled.state in ("available", "scheduled")
    reply: dict[str, Any] = {**_ids(job), "state": settled.state, "attempt": job["attempt"] - refunded}
    reply["max_attempts"] = settled.max_attempts
    if settled.state == "discarded":
        reply |= dict.fromkeys(("discarded_at", "completed_at"), job["now"])
    elif settled.delay is not None:
        due = job["now"] + timedelta(seconds=settled.delay)
        reply |= {"next_attempt_at": due, "retry_delay_ms": round(settled.delay * 1000)}
    return Reply(reply)


def may_have_claimed(name: str | None, job: Row) -> bool:
    """It can be told only when both the fetch and this request named a worker."""
    return name is None or job["nameless"] or http_workers.worker_id(storable.escape(name)) == job["worker_id"]


async def _claimed_job(request: Request, told: Outcome) -> Row | None:
    """The job, if it is leased, and not to another worker or attempt than the answer names."""
    request.named = told.job_id
    job = await http_workers.claimed_job(request.pool, request.id)
    return job if job and may_have_claimed(told.worker_id, job) and told.attempt in (None, job["attempt"]) else None


async def _end(request: Request, told: Outcome, job: Row, answer: Answer) -> Settled | None:
    # Ruby's worker sends heartbeats only while it runs a job, so none will say that this one has ended.
    patience = _THREE_HEARTBEATS if job["nameless"] and request.from_sdk else None
    return await request.api.attempts.weigh(job, answer, _sender(request, told), patience)


def _sender(request: Request, told: Outcome) -> http_workers.Sender:
    return http_workers.Sender(request.caller, _named_worker(told), told.attempt)


def _named_worker(told: Outcome) -> int | None:
    return http_workers.worker_id(storable.escape(told.worker_id)) if told.worker_id else None


async def _late_nack(request: Request, told: Outcome) -> Reply:
    """An SDK gets no error for it, because one ends the JavaScript worker's process.

    A refused ack is not counted as its attempt's answer: an SDK sends it again, or follows it with a nack.
    """
    job_id = request.id
    owed = await http_workers.count_late_answer(request.pool, job_id, _sender(request, told))
    try:
        row = await get_row(request.pool, job_id)
    except NotFound:
        if not (owed and request.from_sdk):
            raise
        return Reply({**_ids({"id": job_id}), "state": "discarded"})
    if not request.from_sdk:
        raise _conflict(row)
    job = render.job(row, unmasked="nothing")
    return Reply(_ids(row) | {name: job[name] for name in ("state", "attempt", "max_attempts")})


def _ids(job: Row) -> dict[str, Any]:
    return dict.fromkeys(("id", "job_id"), str(job["id"]))


def _conflict(row: Row) -> WrongState:
    state = render.state_of(row)
    how = "running in another attempt" if state == "active" else state
    return WrongState(f"Job {row['id']} is {how}. Only the attempt that holds a job's lease can end it.")


async def _nack(request: Request, told: NackRequest, job: Row) -> Answer:
    if told.snooze:
        return await _snooze(request, told.snooze, job)
    if told.requeue:
        return Answer("requeue", job["duration"])
    error = told.error or JobError("The worker gave no error.")
    failure, more = _recorded(error, await masker_of(request, job), request.pool.database.address)
    no_handler = (error.code or error.type or "").lower() in _NO_HANDLER
    retryable = not no_handler if error.retryable is None else error.retryable
    return Answer("nack", job["duration"], failure=failure, retryable=retryable, more=more | {"retryable": retryable})


async def _snooze(request: Request, told: SnoozeRequest, job: Row) -> Answer:
    delay = values.seconds(told.delay, "snooze.delay")
    if told.whole_key and "limit" not in read_options(job["options"]):
        raise invalid("snooze.whole_key", "The job has no rate_limit, and so no key to pause. It is still leased.")
    reason = failures.snooze_reason(told.reason, await masker_of(request, job), request.pool.database.address)
    return Answer("requeue", job["duration"], snooze=outcomes.Outcome.snoozed(delay, reason, whole_key=told.whole_key))


async def masker_of(request: Request, job: Row) -> Masker:
    """It knows the secrets in all that the job's worker was given."""
    parents = await parents_masker(request.pool, job) if job["workflow_id"] else None
    return Payloads({**job, "parents": parents}).masker


def _recorded(error: JobError, masker: Masker, address: Address) -> tuple[Failure, dict[str, object]]:
    """The error within the limits of a Python handler's, and what else is kept of it. It cannot fail."""
    details, fit = dict(error.details or {}), failures.cleaner(masker, address)
    trace = next(filter(None, [error.backtrace, *(details.pop(name, None) for name in _TRACES)]), None)
    lines = trace if isinstance(trace, list) else [trace]
    named = details.get("error_class")
    failure = Failure(
        type=fit(error.type or (named if isinstance(named, str) else "") or error.code or "handler_error", 255),
        message=fit(error.message, failures.MAX_MESSAGE),
        traceback=fit("\n".join(map(str, lines)), failures.MAX_TRACEBACK) if trace else None,
    )
    try:
        kept = _fitted(masker.value(storable.to_plain(details, "It", mend=True)), fit)
        if len(storable.to_json(kept, "It")) > _LARGEST_DETAILS:
            raise InvalidInput("It is over the limit of 4 KiB.")
    except InvalidInput as refusal:
        kept = {"left_out": str(refusal)}
    return failure, {"code": error.code and fit(error.code, 255), "details": kept or None}


def _fitted(value: Any, fit: Callable[[str, int], str]) -> Any:
    if isinstance(value, dict):
        return {fit(name, 255): _fitted(item, fit) for name, item in value.items()}
    if isinstance(value, list):
        return [_fitted(item, fit) for item in value]
    return fit(value, failures.MAX_MESSAGE) if isinstance(value, str) else value
