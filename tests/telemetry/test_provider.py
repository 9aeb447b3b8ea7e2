"""jobyard's own provider says what the SDK's would, and counts what it loses."""

import gc
import threading
import weakref
from uuid import uuid4

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from jobyard import Failure, job
from jobyard.telemetry import process_metrics, tracing
from jobyard.telemetry.provider import OwnProvider
from jobyard.version import VERSION
from tests.support import eventually

PARENT = f"00-{'ab' * 16}-{'cd' * 8}"


@pytest.fixture
def own():
    made = []

    def make(exporter):
        made.append(OwnProvider(exporter))
        return made[-1]

    yield make
    for provider in made:
        provider.shutdown()


def attempt(provider, meta=None, failure=None, as_child=False, touch=lambda span: None):
    tracer = provider.get_tracer("jobyard", VERSION)
    about = {"queue": "q", "job_type": "t", "job_id": 1, "attempt": 1}
    span = tracing.start_attempt(tracer, **about, meta=meta or {}, as_child=as_child)
    ids = span.get_span_context()
    touch(span)
    tracing.end_attempt(span, "failed" if failure else "completed", failure)
    return ids


def on_the_wire(spans):
    """Without what is random."""
    scopes = [scope for each in encode_spans(spans).resource_spans for scope in each.scope_spans]
    for span in (span for scope in scopes for span in scope.spans):
        for field in (
            "span_id",
            "start_time_unix_nano",
            "end_time_unix_nano",
            *["trace_id"] * (not span.parent_span_id),
        ):
            span.ClearField(field)
        for event in span.events:
            event.ClearField("time_unix_nano")
    return scopes


@pytest.mark.parametrize("as_child", [False, True])
@pytest.mark.parametrize("sampler", ["parentbased_always_on", "always_on", "always_off"])
def test_its_spans_are_those_that_the_sdk_would_make(own, monkeypatch, as_child, sampler):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", sampler)
    quick, usual = InMemorySpanExporter(), InMemorySpanExporter()
    ours, theirs = own(quick), TracerProvider()
    theirs.add_span_processor(SimpleSpanProcessor(usual))
    given = []
    for meta in ({}, {"traceparent": f"{PARENT}-03", "tracestate": "a=1"}, {"traceparent": f"{PARENT}-00"}):
        for failure in (None, Failure("ValueError", "no", "Traceback")):
            for touch in (lambda _: None, lambda span: span.is_recording() and span.add_event(span.name)):
                one, other = (attempt(each, meta, failure, as_child, touch) for each in (ours, theirs))
                assert one.trace_flags == other.trace_flags
                given += [one[:2]] * one.trace_flags.sampled
    ours.force_flush()
    assert on_the_wire(quick.get_finished_spans()) == on_the_wire(usual.get_finished_spans())
    assert [span.context[:2] for span in quick.get_finished_spans()] == given
    assert bool(given) == (sampler != "always_off")


def test_a_processor_that_the_app_adds_sees_attempts_too(own):
    provider, seen = own(InMemorySpanExporter()), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(seen))
    attempt(provider)
    assert [span.name for span in seen.get_finished_spans()] == ["process q"]


def test_a_burst_waits_for_a_stalled_collector_and_what_overflows_or_is_refused_is_counted(own, monkeypatch):
    class Stalled(SpanExporter):
        entered, freed, taken = threading.Event(), threading.Event(), 0

        def export(self, spans):
            first = not self.entered.is_set()
            self.entered.set()
            self.freed.wait()
            self.taken += 0 if first else len(spans)
            return SpanExportResult.FAILURE if first else SpanExportResult.SUCCESS

    provider = own(exporter := Stalled())
    try:
        for _ in range(2048):
            attempt(provider)
        assert exporter.entered.wait(30)
        for _ in range(65536 + 7):
            attempt(provider)
        assert process_metrics.spans_dropped == 7
    finally:
        exporter.freed.set()
    provider.force_flush()
    assert (exporter.taken, process_metrics.spans_dropped) == (65536, 7 + 2048)


def test_a_run_of_long_tracebacks_is_sent_in_requests_that_grpc_takes(own):
    sizes = []

    class Measuring(SpanExporter):
        def export(self, spans):
            sizes.append(encode_spans(spans).ByteSize())
            return SpanExportResult.SUCCESS

    provider = own(Measuring())
    for _ in range(500):
        attempt(provider, failure=Failure("ValueError", "no", "é" * 10_000))
    provider.force_flush()
    assert max(sizes) < 4 * 2**20 < sum(sizes)


async def test_nothing_of_a_finished_job_stays_in_the_worker(own, yard, start_worker, monkeypatch):
    provider, spans = own(InMemorySpanExporter()), []
    monkeypatch.setattr(tracing, "current_tracer", lambda: provider.get_tracer("jobyard"))

    @job("remembered")
    async def remembered(ctx):
        spans.append(weakref.ref(tracing.trace.get_current_span()))

    await start_worker(remembered)
    parents = (f"00-{uuid4().hex}-{'cd' * 8}-01" for _ in range(300))
    await yard.enqueue_many(remembered.bind().options(meta={"traceparent": each}) for each in parents)
    await eventually(lambda: len(spans) == 300)
    await eventually(lambda: gc.collect() is not None and sum(span() is not None for span in spans) < 10)
