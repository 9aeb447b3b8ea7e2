"""Spans for enqueues, attempts and checkpoints, and the baggage between them.

The first two are named as OpenTelemetry's messaging conventions ask.
With no provider set up, no span is made at all. No span holds a job's arguments.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache
from time import time_ns
from typing import Any, Protocol

from opentelemetry import baggage, context, trace
from opentelemetry.baggage.propagation import W3CBaggagePropagator
from opentelemetry.trace import Link, Span, SpanKind, StatusCode, Tracer
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from jobyard.info import Failure
from jobyard.telemetry import environment
from jobyard.telemetry.export import own_provider
from jobyard.version import VERSION

_W3C = TraceContextTextMapPropagator()
_BAGGAGE = W3CBaggagePropagator()
_LONGEST_HEADER = 8192
_NOWHERE = context.Context()
_NOTHING = nullcontext()
_NUMBERED = re.compile(r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[^\W_]*\d[^\W_]*|\d+")


class Outgoing(Protocol):
    meta: dict[str, Any] | None

    @property
    def id(self) -> object: ...
    @property
    def queue(self) -> str: ...
    @property
    def type(self) -> str: ...


def current_tracer() -> Tracer | None:
    """From the app's provider if it has one, else from ours if the environment asks for export."""
    provider: trace.TracerProvider | None = trace.get_tracer_provider()
    if isinstance(provider, trace.ProxyTracerProvider):
        provider = own_provider()
    return _tracer_of(provider) if provider else None


@lru_cache(maxsize=4)
def _tracer_of(provider: trace.TracerProvider) -> Tracer | None:
    tracer = provider.get_tracer("jobyard", VERSION)
    return None if isinstance(tracer, trace.NoOpTracer) else tracer


def enqueue_span(jobs: Sequence[Outgoing]) -> AbstractContextManager[None]:
    """One span around an enqueue. Each job carries its context and baggage in `meta`, unless it has its own."""
    if baggage.get_all() and environment.propagates_baggage():
        _carry(jobs, "baggage", _baggage_carrier())
    tracer = current_tracer()
    return _enqueue_span(tracer, jobs) if tracer else _NOTHING


@contextmanager
def _enqueue_span(tracer: Tracer, jobs: Sequence[Outgoing]) -> Iterator[None]:
    queues, types = {job.queue for job in jobs}, {job.type for job in jobs}
    attributes = _attributes("enqueue", "send")
    if len(queues) == 1:
        attributes["messaging.destination.name"] = jobs[0].queue
    if len(types) == 1:
        attributes["jobyard.job.type"] = jobs[0].type
    if len(jobs) == 1:
        attributes["messaging.message.id"] = str(jobs[0].id)
    else:
        attributes["messaging.batch.message_count"] = len(jobs)

    name = f"enqueue {jobs[0].queue}" if len(queues) == 1 else "enqueue"
    # The exception is not recorded: one from the caller's driver quotes the statement's parameters.
    with tracer.start_as_current_span(
        name,
        kind=SpanKind.PRODUCER,
        attributes=attributes,
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        _carry_context(jobs)
        try:
            yield
        except Exception as error:
            span.set_attribute("error.type", type(error).__qualname__)
            span.set_status(StatusCode.ERROR)
            raise


@contextmanager
def continuing(carrier: Mapping[str, str], jobs: Sequence[Outgoing]) -> Iterator[None]:
    """Around an enqueue that another process asked for from within a trace, which `carrier` names in W3C's words."""
    token = context.attach(_BAGGAGE.extract(carrier, _W3C.extract(carrier, context.get_current())))
    try:
        if current_tracer() is None:  # No span of ours will stand between.
            _carry_context(jobs)
        yield
    finally:
        context.detach(token)


def _carry_context(jobs: Sequence[Outgoing]) -> None:
    carrier: dict[str, str] = {}
    _W3C.inject(carrier)
    _carry(jobs, "traceparent", carrier)


def _carry(jobs: Sequence[Outgoing], name: str, carrier: Mapping[str, str]) -> None:
    for job in jobs if carrier else ():
        if not job.meta or name not in job.meta:
            job.meta = {**(job.meta or {}), **carrier}


def _baggage_carrier() -> dict[str, str]:
    carrier: dict[str, str] = {}
    try:
        _BAGGAGE.inject(carrier)
    except UnicodeError:
        environment.warn_once("Baggage is left behind, because a value in it is not valid Unicode.")
    return carrier


def start_attempt(
    tracer: Tracer,
    *,
    queue: str,
    job_type: str,
    job_id: object,
    attempt: int,
    meta: Mapping[str, Any],
    as_child: bool,
    seconds_ago: float = 0,
    schedule: str | None = None,
) -> Span:
    """Start an attempt's span. It owes nothing to whatever span the worker was started in."""
    producer, links = _producer(_header(meta, "traceparent"), _header(meta, "tracestate"))
    carried = _baggage_in(_header(meta, "baggage"))
    attributes: dict[str, Any] = _attributes("process", "process") | {
        "messaging.destination.name": queue,
        "messaging.message.id": str(job_id),
        "jobyard.job.type": job_type,
        "jobyard.job.attempt": attempt,
    }
    if schedule:
        attributes["jobyard.schedule"] = schedule
    return tracer.start_span(
        f"process {queue}",
        context=trace.set_span_in_context(producer, carried) if as_child else carried,
        kind=SpanKind.CONSUMER,
        attributes=attributes,
        links=links,
        start_time=time_ns() - int(seconds_ago * 1e9),
    )


def _header(meta: Mapping[str, Any], name: str) -> str:
    value = meta.get(name)
    return value if isinstance(value, str) and len(value) <= _LONGEST_HEADER else ""


@lru_cache(maxsize=16)  # The jobs of a bulk enqueue share one.
def _producer(traceparent: str, tracestate: str) -> tuple[Span, tuple[Link, ...]]:
    produced_in = _W3C.extract({"traceparent": traceparent, "tracestate": tracestate}, context.Context())
    producer = trace.get_current_span(produced_in)
    ids = producer.get_span_context()
    return producer, (Link(ids),) if ids.is_valid else ()


@lru_cache(maxsize=16)
def _baggage_in(header: str) -> context.Context:
    return _BAGGAGE.extract({"baggage": header}, _NOWHERE) if environment.propagates_baggage() else _NOWHERE


def make_current(span: Span | None, meta: Mapping[str, Any]) -> None:
    """Make a job's span and baggage current, and nothing else, for the rest of this task and in its threads."""
    carried = _baggage_in(_header(meta, "baggage"))
    context.attach(trace.set_span_in_context(span, carried) if span else carried)


def current_carrier() -> dict[str, str]:
    """The current span and baggage, for `continue_from` in another process."""
    carried = _baggage_carrier()
    _W3C.inject(carried)
    return carried


def continue_from(carried: Mapping[str, str]) -> None:
    """Make another process's span and baggage current for the rest of this task."""
    context.attach(_BAGGAGE.extract(carried, _W3C.extract(carried, context.Context())))


def trace_id_of(span: Span) -> str | None:
    """None if the span is not sampled, so that nothing links to a trace that was never kept."""
    ids = span.get_span_context()
    return trace.format_trace_id(ids.trace_id) if ids.trace_flags.sampled else None


def end_attempt(span: Span, outcome: str, failure: Failure | None) -> None:
    span.set_attribute("jobyard.job.outcome", outcome)
    if failure:
        span.set_attribute("error.type", failure.type)
        span.set_status(StatusCode.ERROR, failure.message)
        details = {"type": failure.type, "message": failure.message, "stacktrace": failure.traceback or ""}
        span.add_event("exception", {f"exception.{name}": value for name, value in details.items()})
    span.end()


class CheckpointSpans:
    """A span for each checkpoint, under the current one. A replay makes none."""

    def __init__(self) -> None:
        self._tracer = current_tracer()

    def running(self, name: str) -> AbstractContextManager[None]:
        return self._running(self._start(self._tracer, "run", name, 0)) if self._tracer else _NOTHING

    def waited(self, kind: str, name: str, state: str, seconds: float | None) -> None:
        """For a wait that has ended. It may have begun in an earlier run."""
        if self._tracer:
            span = self._start(self._tracer, kind, name, seconds or 0)
            span.set_attribute("jobyard.checkpoint.state", state)
            span.end()

    @staticmethod
    def _start(tracer: Tracer, kind: str, name: str, seconds_ago: float) -> Span:
        return tracer.start_span(
            f"{kind} {_NUMBERED.sub('#', name)}",  # Spans' names should be few.
            attributes={"jobyard.checkpoint.kind": kind, "jobyard.checkpoint.name": name},
            start_time=time_ns() - int(seconds_ago * 1e9),
        )

    @contextmanager
    def _running(self, span: Span) -> Iterator[None]:
        # The error's text is not recorded, because it has not been masked.
        with trace.use_span(span, end_on_exit=True, record_exception=False, set_status_on_exception=False):
            try:
                yield
            except Exception as error:
                span.set_attributes({"jobyard.checkpoint.state": "failed", "error.type": type(error).__qualname__})
                span.set_status(StatusCode.ERROR)
                raise
            span.set_attribute("jobyard.checkpoint.state", "completed")


def _attributes(name: str, kind: str) -> dict[str, Any]:
    return {"messaging.system": "jobyard", "messaging.operation.name": name, "messaging.operation.type": kind}
