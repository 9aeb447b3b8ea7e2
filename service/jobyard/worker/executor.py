"""Executor: it runs one attempt and sets its outcome. No exception gets out of it."""

import asyncio
import contextvars
import logging
from collections.abc import Callable
from dataclasses import replace
from time import monotonic

import msgspec
from opentelemetry.trace import Span

from jobyard.context import Context
from jobyard.info import Failure
from jobyard.store.connect.url import Address
from jobyard.store.outcomes import Outcome
from jobyard.telemetry import tracing
from jobyard.telemetry.logs import current_job
from jobyard.telemetry.metrics import WorkerMetrics
from jobyard.telemetry.sentry import client as sentry
from jobyard.values.storable import SecretResult
from jobyard.worker import exceptions
from jobyard.worker.attempt import UNSTARTED, Attempt
from jobyard.worker.calling import call_in_thread
from jobyard.worker.child.pool import Children
from jobyard.worker.layers import Layers
from jobyard.worker.offloading import track_offloading, wait_for_offloaded
from jobyard.worker.outcome import log_failure, set_outcome
from jobyard.worker.returned import refuse_unawaited, run_out
from jobyard.worker.services import CompletionRefused, Services

log = logging.getLogger("jobyard")


class Executor:
    def __init__(
        self,
        address: Address,
        services: Services,
        layers: Layers,
        children: Children,
        metrics: WorkerMetrics,
        *,
        spans_as_children: bool,
        log_jobs: bool = False,
    ) -> None:
        self._address = address
        self._services = services
        self._runtime = services.runtime
        self._listeners = services.runtime.announcer.listeners
        self._layers = layers
        self._children = children
        self._bare = not layers
        self._loop = services.runtime.loop
        self._context = contextvars.copy_context()
        self._context.run(tracing.make_current, None, {})  # No job owes anything to where the worker was started.
        self._metrics = metrics
        self._spans_as_children = spans_as_children
        self._log_jobs = log_jobs
        self.look_for_telemetry()
        track_offloading(self._loop)

    def start(self, attempt: Attempt, ended: Callable[[Attempt], None]) -> None:
        """Each attempt has a task and a context of its own, so that nothing passes from job to job."""
        attempt.task = self._loop.create_task(self._run(attempt, ended), context=self._context.copy())

    def look_for_telemetry(self) -> None:
        """An app that embeds the worker may set its providers, or Sentry, up later."""
        self._tracer = tracing.current_tracer()
        self._sentry = sentry.is_on()
        self._scoped = self._sentry or self._tracer is not None
        self._metered = self._metrics.feed_app_meter()
        self._concludes_all = self._metered or self._log_jobs

    async def _run(self, attempt: Attempt, ended: Callable[[Attempt], None]) -> None:
        started = attempt.started = monotonic()
        if attempt.stop is not None or started > attempt.lease.good_until:
            attempt.outcome = UNSTARTED
            ended(attempt)
            return

        row, handler, series = attempt.row, attempt.handler, attempt.series
        attempt.services = self._services
        current_job.set(attempt)
        series.started += 1
        series.wait.observe(row["waited"] + started - attempt.claimed_at)
        span = timer = result = None
        error: BaseException | None = None
        try:
            if self._scoped or (row["meta"] and '"baggage"' in row["meta"]):
                span = self._enter_scopes(attempt)
            if self._listeners:
                attempt.announce("job.started", self._runtime.announcer)
            timeout = attempt.timeout if row["options"] else handler.timeout
            if timeout and not handler.packed:  # In a child, it counts from when the handler has been imported.
                timer = self._loop.call_later(timeout, attempt.interrupt, "timed_out")
            kwargs = attempt.kwargs = handler.decode(row["args"])
            if not handler.is_async:
                elsewhere = (
                    self._children.run(attempt)
                    if handler.packed
                    else call_in_thread(attempt, self._runtime, self._layers, kwargs)
                )
                result = await elsewhere
            elif self._bare:
                attempt.awaiting = True
                result = await handler.function(Context(attempt), **kwargs)
                if result is not None:
                    result = await run_out(result)
                if attempt.to_wait_for:
                    await refuse_unawaited(attempt)
            else:
                attempt.awaiting = True
                result = await self._layers.around_async(attempt, handler.function, kwargs)
        except GeneratorExit:
            if asyncio._get_running_loop() is None or asyncio.current_task() is not attempt.task:
                raise  # The loop is gone, and the coroutine is being collected.
            error = RuntimeError("The handler raised GeneratorExit.")
        except BaseException as raised:
            error = raised

        attempt.awaiting = False
        if attempt.replay:
            if error is None and self._bare and handler.is_async:
                attempt.note_return()
            await attempt.replay.close(lambda: attempt.stop is not None)
        if attempt.offloaded or attempt.programs:
            if error is None and self._bare and handler.is_async:
                attempt.note_return()
            await wait_for_offloaded(attempt, failed=error is not None)
        attempt.duration = monotonic() - started or 1e-9
        series.duration.observe(attempt.duration)
        if timer:
            timer.cancel()
        if span or error is not None or result is not None or attempt.stop or attempt.unusual or self._concludes_all:
            await self._conclude(attempt, result, error, span)
            attempt.release(error)
        if attempt.log:
            attempt.log.close(
                failed=attempt.outcome is not None and attempt.outcome.outcome not in ("snoozed", "waited")
            )
        ended(attempt)

    def _enter_scopes(self, attempt: Attempt) -> Span | None:
        """Those of Sentry and OpenTelemetry, for the rest of the attempt's task."""
        row, span = attempt.row, None
        meta: dict[str, object] = {}
        try:
            if self._sentry:
                attempt.sentry_scope(self._address).enter()
            meta = msgspec.json.decode(row["meta"]) if row["meta"] else {}
            if self._tracer:
                span = tracing.start_attempt(
                    self._tracer,
                    queue=attempt.queue,
                    job_type=row["type"],
                    job_id=row["id"],
                    attempt=row["attempt"],
                    meta=meta,
                    as_child=self._spans_as_children,
                    schedule=row["schedule"],
                )
        except Exception:
            log.exception("Job %s runs untraced, because its span or scope could not be started.", attempt)
        tracing.make_current(span, meta)
        attempt.trace_id = tracing.trace_id_of(span) if span else None
        return span

    async def _conclude(self, attempt: Attempt, result: object, error: BaseException | None, span: Span | None) -> None:
        try:
            if attempt.completes_itself:
                error = await self._services.check_own_completion(attempt, error)
            if not attempt.written:
                set_outcome(attempt, result, error, self._address)
            declares = type(attempt.result) is SecretResult and attempt.undeclared_in(attempt.result)
            if (attempt.follow_ups or declares) and attempt.outcome is None and not attempt.written:
                await self._complete_with_follow_ups(attempt)
        except asyncio.CancelledError:
            attempt.outcome = Outcome("interrupted")
        except Exception as trouble:
            # A stored policy that cannot be read, say. An operator must look, so the job is kept for one.
            traceback = exceptions.describe(
                trouble if error is None else error, attempt.masker, self._address
            ).traceback
            failure = Failure(type(trouble).__name__, "jobyard could not work out what to do with this job.", traceback)
            attempt.outcome = Outcome("failed", reason="not_retryable", error=failure)
            log_failure(attempt, attempt.outcome, failure)
        outcome = attempt.outcome
        ending = outcome.outcome if outcome else "completed"
        if self._log_jobs:
            facts = {"outcome": ending, "duration": attempt.duration}
            log.info("Attempt ended after %.3f s: %s.", attempt.duration, ending, extra=facts)
        waited = attempt.row["waited"] + attempt.started - attempt.claimed_at
        try:
            if span:
                attempt.series.exemplify(attempt.trace_id, waited, attempt.duration)
                tracing.end_attempt(span, ending, outcome.error if outcome else None)
            if self._metered:
                self._metrics.record(attempt.queue, attempt.row["type"], waited, attempt.duration, span)
        except Exception:
            log.exception("The span or the metrics of job %s could not be recorded.", attempt)

    async def _complete_with_follow_ups(self, attempt: Attempt) -> None:
        try:
            await self._services.complete_with_follow_ups(attempt)
        except CompletionRefused as error:
            failure = replace(exceptions.describe(error, attempt.masker, self._address), type=type(error).__name__)
            attempt.outcome = Outcome("failed", reason="not_retryable", error=failure)
            log_failure(attempt, attempt.outcome, failure)
        except Exception as error:  # from enqueue middleware, say
            if not attempt.written:
                set_outcome(attempt, None, error, self._address)
        if attempt.outcome is None and not attempt.written:
            # It must not complete without them, whatever becomes of its lease.
            attempt.outcome = Outcome("interrupted")
