"""Runs one attempt and leaves its outcome on it. Writes nothing, and lets nothing escape."""

import asyncio
import contextvars
import inspect
import logging
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any

import msgspec
from opentelemetry.trace import Span

from jobyard.context import Context
from jobyard.info import Failure
from jobyard.store.address import Address
from jobyard.telemetry import tracing
from jobyard.worker.attempt import UNSTARTED, Attempt, Outcome
from jobyard.worker.threads import Threads
from jobyard.worker.verdict import judge

log = logging.getLogger("jobyard")


class Executor:
    def __init__(self, address: Address, *, spans_as_children: bool) -> None:
        self.threads = Threads()
        self._address = address
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        self._tracer = tracing.current_tracer()
        self._spans_as_children = spans_as_children

    def start(self, attempt: Attempt, ended: Callable[[Attempt], None]) -> None:
        """Each attempt has a task and a context of its own, so that nothing passes from job to job."""
        attempt.task = self._loop.create_task(self._run(attempt, ended), context=self._context.copy())

    def look_for_a_tracer(self) -> None:
        """An app that embeds the worker may set its provider up later."""
        self._tracer = tracing.current_tracer()

    async def _run(self, attempt: Attempt, ended: Callable[[Attempt], None]) -> None:
        started = attempt.started = monotonic()
        if attempt.stop is not None or started > attempt.lease.good_until:
            attempt.outcome = UNSTARTED
            ended(attempt)
            return

        row, handler, series = attempt.row, attempt.handler, attempt.series
        series.started += 1
        series.wait.observe(row["waited"] + started - attempt.claimed)
        span = timer = result = None
        error: BaseException | None = None
        try:
            if self._tracer:
                span = self._start_span(attempt)
            timeout = attempt.timeout if row["options"] else handler.timeout
            if timeout:
                timer = self._loop.call_later(timeout, attempt.interrupt, "timed_out")
            kwargs = attempt.kwargs = handler.decode(row["args"])
            if handler.is_async:
                attempt.awaiting = True
                result = await handler.function(Context(attempt), **kwargs)
            else:
                result = await self._call_in_thread(attempt, kwargs)
        except GeneratorExit:
            if asyncio._get_running_loop() is None or asyncio.current_task() is not attempt.task:
                raise  # The loop is gone, and the coroutine is being collected.
            error = RuntimeError("The handler raised GeneratorExit.")
        except BaseException as raised:
            error = raised

        attempt.awaiting = False
        attempt.duration = monotonic() - started
        series.duration.observe(attempt.duration)
        if timer:
            timer.cancel()
        if span or error is not None or result is not None or attempt.stop:
            self._conclude(attempt, result, error, span)
        ended(attempt)

    async def _call_in_thread(self, attempt: Attempt, kwargs: dict[str, Any]) -> object:
        # Nothing cancels this wait, so the job keeps its slot, and its group, until the thread has ended.
        result, error = await self.threads.call(partial(attempt.handler.function, Context(attempt), **kwargs))
        if error is not None:
            raise error
        if not inspect.isawaitable(result):
            return result
        # An async function under a plain decorator: its work has not been done yet.
        attempt.awaiting = True
        if attempt.stop and attempt.task:
            attempt.stop_noticed = attempt.task.cancel()
        return await result

    def _start_span(self, attempt: Attempt) -> Span | None:
        assert self._tracer
        row = attempt.row
        try:
            span = tracing.start_attempt(
                self._tracer,
                queue=attempt.queue,
                job_type=row["type"],
                job_id=row["id"],
                attempt=row["attempt"],
                meta=msgspec.json.decode(row["meta"]) if row["meta"] else {},
                as_child=self._spans_as_children,
            )
        except Exception:
            log.exception("Job %s runs with no span, because one could not be started.", attempt)
            return None
        tracing.make_current(span)
        attempt.trace_id = tracing.trace_id_of(span)
        return span

    def _conclude(self, attempt: Attempt, result: object, error: BaseException | None, span: Span | None) -> None:
        try:
            judge(attempt, result, error, self._address)
        except BaseException as trouble:
            # A stored policy that cannot be read, say. An operator must look, so the job is kept for one.
            failure = Failure(type(trouble).__name__, "jobyard could not work out what to do with this job.")
            attempt.outcome = Outcome("failed", reason="not_retryable", error=failure)
            log.error("Job %s is now a dead letter. %s (%s)", attempt, failure.message, failure.type)
        if span:
            outcome = attempt.outcome
            try:
                tracing.end_attempt(
                    span, outcome.outcome if outcome else "completed", outcome.error if outcome else None
                )
            except Exception:
                log.exception("The span of job %s could not be ended.", attempt)
