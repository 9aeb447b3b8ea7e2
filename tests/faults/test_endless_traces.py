"""No attempt joins a trace that it merely came after."""

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from jobyard import job
from jobyard.telemetry import tracing
from tests.support import eventually


async def test_a_job_that_enqueues_itself_starts_a_trace_each_time_even_inside_an_open_span(
    yard, sql, start_worker, monkeypatch
):
    provider, exported, generations = TracerProvider(), InMemorySpanExporter(), 100
    provider.add_span_processor(SimpleSpanProcessor(exported))
    monkeypatch.setattr(tracing, "current_tracer", lambda: provider.get_tracer("jobyard"))

    @job("again")
    async def again(ctx, left: int):
        if left > 1:
            await yard.enqueue(again.bind(left - 1).options(meta={"left": left}))

    def attempts():
        return sorted(
            (span for span in exported.get_finished_spans() if span.name == "process default"),
            key=lambda span: span.start_time,
        )

    await sql.execute("SELECT jobyard.enqueue('again', jsonb_build_object('left', $1::int))", generations)
    with provider.get_tracer("app").start_as_current_span("start-up") as start_up:
        await start_worker(again)
        await eventually(lambda: len(attempts()) == generations)

    traces = [span.context.trace_id for span in attempts()]
    assert len({*traces, start_up.context.trace_id}) == generations + 1
    assert {span.parent for span in attempts()} == {None}
    assert [[link.context.trace_id for link in span.links] for span in attempts()] == [[], *([t] for t in traces[:-1])]
