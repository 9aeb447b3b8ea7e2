"""Attempts of HTTP workers: their outcomes are decided, counted and traced here, as a Python worker does its own.

An attempt may begin at one web server and end at another, so its span is made whole when it ends.
"""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, Literal
from uuid import UUID

import msgspec
from opentelemetry.trace import Span

from jobyard import settings
from jobyard.concurrency.batcher import LARGEST_ITEM, Batcher
from jobyard.errors import DatabaseError, DatabaseUnavailable, InvalidInput
from jobyard.info import Failure
from jobyard.retry import DEFAULT, Retry
from jobyard.store import http_workers
from jobyard.store.connect.database import Pool, Row
from jobyard.store.outcomes import Outcome, retry_or_give_up, timed_out
from jobyard.telemetry import tracing
from jobyard.telemetry.dead_letters import report_dead_letter
from jobyard.telemetry.metrics import WorkerMetrics
from jobyard.values import storable
from jobyard.values.stored_options import NO_OPTIONS, StoredOptions, read_options

log = logging.getLogger("jobyard")

_SILENT = "LeaseExpired"


class Answer(msgspec.Struct, omit_defaults=True):
    """What a worker says of its attempt. One that may be late is kept in the database, as JSON."""

    kind: Literal["ack", "nack", "requeue"]
    duration: float
    result: str | None = None
    note: str | None = None
    failure: Failure | None = None
    retryable: bool = True
    more: dict[str, Any] = {}
    """It is recorded with the error."""
    snooze: Outcome | None = None
    """For a requeue that is to wait."""

    @classmethod
    def ack(cls, result: object) -> "Answer":
        """Its duration is still to be set."""
        try:
            return cls("ack", 0, result=storable.result_json(result))
        except InvalidInput as error:  # The work is done. Failing the job for its result would only do it again.
            return cls("ack", 0, note=str(error))


_ANSWERS = msgspec.json.Decoder(Answer)


@dataclass(frozen=True)
class Settled:
    state: str
    """It is still `active` if the answer may be late."""
    max_attempts: int | None = None
    delay: float | None = None


class HttpAttempts:
    """A method that takes a row from `store.http_workers` returns None if the claim has ended."""

    def __init__(self, pool: Pool, metrics: WorkerMetrics) -> None:
        self._pool = pool
        self._metrics = metrics
        self._spans_as_children = settings.TRACE_MODE.get(None) == "child"
        self._acks = Batcher(partial(http_workers.ack, pool))

    def began(self, jobs: Iterable[Row]) -> None:
        for job in jobs:
            series = self._metrics.series(job["queue"], job["type"])
            series.started += 1
            series.wait.observe(_waited(job))

    async def complete_plainly(self, ack: http_workers.Ack) -> datetime | None:
        """Complete a job in a statement that other acks share, and return when. With None, `weigh` must decide."""
        # A span is made from the job, and its trace id is stored with the completion.
        if len(ack.result or "") > LARGEST_ITEM or tracing.current_tracer() or not (job := await self._acks.add(ack)):
            return None
        await self._ended(job, None, None, "completed")
        completed_at: datetime = job["now"]
        return completed_at

    async def end(self, job: Row, answer: Answer, *, if_lapsed: bool = False) -> Settled | None:
        """End the attempt with its worker's answer. If the job has been cancelled, that is its end."""
        job = {**job, "duration": answer.duration}
        if answer.kind == "requeue" or job["cancel_requested_at"]:
            return await self._settle(job, answer.snooze or Outcome("interrupted"), _policy(job), if_lapsed=if_lapsed)
        if answer.failure:
            policy = _policy(job)
            outcome = _failed(job, policy, answer.failure, retryable=answer.retryable)
            return await self._settle(job, outcome, policy, answer.more, if_lapsed=if_lapsed)
        span = self._span(job)
        if not await http_workers.complete(self._pool, job, answer.result, _trace_id(span), answer.note):
            return None
        await self._ended(job, span, None, "completed")
        return Settled("completed")

    async def weigh(
        self, job: Row, answer: Answer, sender: http_workers.Sender, patience: float | None
    ) -> Settled | None:
        """As `end`, but an answer that may be an earlier attempt's is at most kept."""
        if not job["in_doubt"]:
            return await self.end(job, answer)
        given = msgspec.json.encode(answer).decode()
        if standing := await http_workers.weigh_answer(self._pool, job, sender, given, patience):
            return await self.end(job, _ANSWERS.decode(standing))
        return Settled("active", _policy(job).max_attempts or 1)

    async def end_as_kept(self, job_id: UUID) -> None:
        """End the job's attempt with the answer that is kept for it, which has turned out to be its worker's."""
        job = await http_workers.claimed_job(self._pool, job_id)
        if job and job["kept"]:
            await self.end(job, _ANSWERS.decode(job["kept"]))

    async def expire(self) -> list[tuple[Row, Settled]]:
        """End some of the attempts that are past their leases or timeouts. Returns those that had no answer."""
        ended, refusal = [], None
        for job in await http_workers.lapsed(self._pool):
            policy = _policy(job)
            try:
                if job["kept"]:
                    await self.end(job, _ANSWERS.decode(job["kept"]), if_lapsed=True)
                elif settled := await self._settle(job, _lapse(job, policy), policy, if_lapsed=True):
                    ended.append((job, settled))
            except DatabaseUnavailable:
                raise
            except DatabaseError as error:  # One job must not hold up the others.
                refusal = error
        if refusal and not ended:
            raise refusal
        if ended:
            log.warning("Took back %d jobs from HTTP workers whose leases or timeouts ran out.", len(ended))
        return ended

    async def _settle(
        self,
        job: Row,
        outcome: Outcome,
        policy: Retry,
        more: Mapping[str, object] | None = None,
        *,
        if_lapsed: bool = False,
    ) -> Settled | None:
        if job["cancel_requested_at"] and not outcome.error:
            outcome = Outcome("cancelled")
        span = self._span(job)
        written = msgspec.to_builtins(outcome) | {"trace_id": _trace_id(span)}
        if outcome.error:
            written |= {"error": {**(more or {}), **written["error"]}, "max_attempts": policy.max_attempts}
        state = await http_workers.settle(self._pool, job, written, if_lapsed=if_lapsed)
        if state is None:
            return None
        await self._ended(job, span, outcome, state)
        return Settled(state, policy.max_attempts or 1, outcome.delay)

    def _span(self, job: Row) -> Span | None:
        """If the outcome is refused, the span is never ended, and so never exported."""
        tracer = tracing.current_tracer()
        if tracer is None:
            return None
        return tracing.start_attempt(
            tracer,
            queue=job["queue"],
            job_type=job["type"],
            job_id=job["id"],
            attempt=job["attempt"],
            meta=msgspec.json.decode(job["meta"] or "{}"),
            as_child=self._spans_as_children,
            seconds_ago=job["duration"],
            schedule=job["schedule"],
        )

    async def _ended(self, job: Row, span: Span | None, outcome: Outcome | None, state: str) -> None:
        """With no outcome, the attempt completed."""
        ending, failure = (outcome.outcome, outcome.error) if outcome else ("completed", None)
        silent = ending == "timed_out" and failure is not None and failure.type == _SILENT
        if state == "discarded":
            report_dead_letter(job["id"], job["type"], job["queue"], f"failed on attempt {job['attempt']}", failure)
        series = self._metrics.series(job["queue"], job["type"])
        series.duration.observe(job["duration"])
        self._metrics.record(job["queue"], job["type"], _waited(job), job["duration"], span)
        event = outcome.event(state) if outcome else "job.completed"
        series.count(event, timed_out=ending == "timed_out" and not silent, rescued=silent)
        if span:
            series.exemplify(_trace_id(span), _waited(job), job["duration"])
            tracing.end_attempt(span, ending, failure)
        await http_workers.catch_up_workflow(self._pool, job["workflow_id"])


def policy_in(options: StoredOptions) -> Retry:
    """The call's policy over its job type's. No worker's is at hand, so the rest is jobyard's default."""
    try:
        declared = Retry.from_json(options.get("declared", NO_OPTIONS).get("retry", {})).over(DEFAULT)
        return Retry.from_json(options["retry"]).over(declared) if "retry" in options else declared
    except (InvalidInput, TypeError):  # It cannot be read, so the job's first failure keeps it for an operator.
        return Retry(max_attempts=1).over(DEFAULT)


def _policy(job: Row) -> Retry:
    return policy_in(read_options(job["options"]))


def _waited(job: Row) -> float:
    return float((job["claimed_at"] - job["run_at"]).total_seconds())


def _trace_id(span: Span | None) -> str | None:
    return tracing.trace_id_of(span) if span else None


def _timeout_passed(job: Row) -> float | None:
    timeout: float | None = job["timeout"]
    return timeout if timeout and job["duration"] >= timeout - 1e-6 else None


def _failed(job: Row, policy: Retry, failure: Failure, *, retryable: bool) -> Outcome:
    if not retryable:
        return Outcome("failed", error=failure, reason="not_retryable")
    if timeout := _timeout_passed(job):  # A worker that keeps the time itself may be quicker than upkeep.
        return timed_out(policy, job["attempt"], timeout, failure.traceback)
    names = {failure.type, f"builtins.{failure.type}"}
    return retry_or_give_up(policy, job["attempt"], Outcome("failed", error=failure), names)


def _lapse(job: Row, policy: Retry) -> Outcome:
    if timeout := _timeout_passed(job):
        return timed_out(policy, job["attempt"], timeout)
    # Unlike a crash it uses an attempt, or the silent worker's number for it would still be the current one.
    # Always in seconds, because another unit would make another cause.
    failure = Failure(_SILENT, f"The worker was silent for its whole lease of {job['lease']:,.10g} s.")
    if job["restart_after_crash"] is False:
        return Outcome("timed_out", error=failure, reason="crashed")
    return Outcome(
        "timed_out", error=failure, reason="exhausted" if job["attempt"] >= (policy.max_attempts or 1) else None
    )
