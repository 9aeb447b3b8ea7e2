"""Spans as a collector receives them from real processes."""

import os
import socket
import subprocess
import sys
import threading

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from jobyard import SyncClient, chain
from jobyard.telemetry import export, tracing
from tests.support import eventually, reaches
from tests.support.otlp import attributes
from tests.telemetry import app
from tests.telemetry.reading import address_of, get, parsed

APP = """
import asyncio
from datetime import timedelta
from opentelemetry import trace
from jobyard import Client, Retry, Worker, job

@job("charge", queue="pay", retry=Retry(backoff=[timedelta(0)]))
def charge(ctx, api_token: str):
    with trace.get_tracer("app").start_as_current_span("call bank"):
        pass
    if ctx.attempt == 1:
        raise ValueError(f"refused {api_token}")

worker = Worker(jobs=[charge])

async def main():
    async with Client() as yard:
        print((await yard.enqueue(charge.bind("MARKER"))).id)

if __name__ == "__main__":
    asyncio.run(main())
"""


@pytest.fixture
def run_one_job(yard, url, spawn, tmp_path):
    async def run(**env):
        (tmp_path / "app.py").write_text(APP)
        environment = os.environ | env | {"DATABASE_URL": url}
        job_id = subprocess.check_output([sys.executable, "app.py"], cwd=tmp_path, env=environment, text=True)
        worker = spawn("worker", "app:worker", url=url, **env)
        done = await reaches(yard, job_id, "completed")
        worker.terminate()
        assert await worker.exits() == 0
        return done

    return run


async def test_each_attempt_is_its_own_trace_linked_to_the_enqueue(collector, run_one_job):
    done = await run_one_job(OTEL_EXPORTER_OTLP_ENDPOINT=collector.url)
    [enqueue] = collector.named("enqueue pay")
    failed, succeeded = attempts = collector.named("process pay")

    assert (enqueue.kind, failed.kind) == (Span.SPAN_KIND_PRODUCER, Span.SPAN_KIND_CONSUMER)
    assert len({enqueue.trace_id, failed.trace_id, succeeded.trace_id}) == 3
    for span in attempts:
        assert [(link.trace_id, link.span_id) for link in span.links] == [(enqueue.trace_id, enqueue.span_id)]
        assert not span.parent_span_id
    assert {attributes(span)["messaging.message.id"] for span in (enqueue, *attempts)} == {str(done.id)}
    assert [attempt.trace_id for attempt in done.attempts] == [span.trace_id.hex() for span in attempts]
    assert [span.parent_span_id for span in collector.named("call bank")] == [span.span_id for span in attempts]

    assert (failed.status.code, succeeded.status.code) == (Status.STATUS_CODE_ERROR, Status.STATUS_CODE_UNSET)
    assert (attributes(failed)["error.type"], [event.name for event in failed.events]) == ("ValueError", ["exception"])
    assert "MARKER" not in str(collector.spans)


async def test_a_setting_makes_attempts_children_of_the_enqueue(collector, run_one_job):
    await run_one_job(OTEL_EXPORTER_OTLP_ENDPOINT=collector.url, JOBYARD_TRACE_MODE="child")
    [enqueue] = collector.named("enqueue pay")
    parents = [(span.trace_id, span.parent_span_id) for span in collector.named("process pay")]
    assert parents == [(enqueue.trace_id, enqueue.span_id)] * 2


@pytest.mark.parametrize("switch", [{"OTEL_SDK_DISABLED": "true"}, {"OTEL_TRACES_EXPORTER": "none"}])
async def test_the_standard_switches_turn_tracing_off(collector, run_one_job, switch):
    done = await run_one_job(OTEL_EXPORTER_OTLP_ENDPOINT=collector.url, **switch)
    assert (collector.spans, done.meta, done.attempts[-1].trace_id) == ([], {}, None)


async def test_context_crosses_every_path(collector, yard, url, sql, http, spawn, monkeypatch):
    provider, sent = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(sent))
    monkeypatch.setattr(tracing, "current_tracer", lambda: provider.get_tracer("jobyard"))
    with provider.get_tracer("shop").start_as_current_span("request") as request, SyncClient(url) as sync:
        await yard.enqueue(app.plain.bind("async"))
        sync.enqueue(app.plain.bind("sync"))
        await yard.enqueue_many([app.plain.bind("bulk 1"), app.plain.bind("bulk 2")])
        await yard.enqueue(chain(app.plain.bind("step 1"), app.plain.bind("step 2")))
        await yard.enqueue_many([app.leader.bind(), *(each.bind() for each in app.EVERYWHERE)])
        carrier = tracing.current_carrier()
    await sql.execute(
        """SELECT jobyard.enqueue('plain', '{"name": "sql"}', meta => jsonb_build_object('traceparent', $1::text))""",
        carrier["traceparent"],
    )
    (await http.post("/ojs/v1/jobs", json={"type": "plain", "args": ["http"]}, headers=carrier)).raise_for_status()
    await yard.enqueue(app.plain.bind("garbage").options(meta={"traceparent": ["00"], "tracestate": 1}))
    environment = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "20"}
    spawn("worker", "tests.telemetry.app:scheduled", "--metrics-port=0", url=url, **environment)

    def by(attribute):
        return {attributes(span).get(attribute): span for span in collector.named("process default")}

    direct = ["async", "sync", "bulk 1", "bulk 2", "step 1", "step 2", "sql", "http"]
    await eventually(lambda: by("name").keys() >= {*direct, "follow-up", "child", "schedule", "garbage"})
    await eventually(lambda: by("jobyard.job.type").keys() >= {"leader", "in.loop", "in.thread", "in.child"})
    await eventually(lambda: len(collector.named("enqueue default")) == 2)
    named, typed = by("name"), by("jobyard.job.type")
    producers = {span.context.span_id for span in (request, *sent.get_finished_spans())}
    for name in direct:
        [link] = named[name].links
        assert int.from_bytes(link.trace_id) == request.context.trace_id, name
        assert int.from_bytes(link.span_id) in producers, name
    enqueues = {span.span_id: span for span in collector.named("enqueue default")}
    for name, parent in (("follow-up", "leader"), ("child", "in.child")):
        assert enqueues[named[name].links[0].span_id].parent_span_id == typed[parent].span_id
    for where in ("loop", "thread", "child"):
        [own], attempt = collector.named(f"work in {where}"), typed[f"in.{where}"]
        assert (own.trace_id, own.parent_span_id) == (attempt.trace_id, attempt.span_id)
    assert not [*named["schedule"].links, *named["garbage"].links]
    assert attributes(named["schedule"])["jobyard.schedule"] == "tick"


async def test_both_signals_arrive_over_grpc(collector, run_one_job):
    with collector.over_grpc() as endpoint:
        await run_one_job(OTEL_EXPORTER_OTLP_ENDPOINT=endpoint, OTEL_EXPORTER_OTLP_PROTOCOL="grpc")
    assert [len(collector.named(name)) for name in ("enqueue pay", "process pay", "call bank")] == [1, 2, 2]
    assert [point.as_int for point in collector.latest("jobyard_jobs_started").sum.data_points] == [2]


async def test_an_apps_own_provider_is_used_and_stays(collector, yard, url, spawn, tmp_path):
    (tmp_path / "own.py").write_text(
        "from opentelemetry import trace\n"
        "from opentelemetry.sdk.trace import TracerProvider, export\n"
        "from tests.telemetry.app import worker\n"
        "provider = TracerProvider()\n"
        "printer = export.ConsoleSpanExporter(formatter=lambda span: f'own: {span.name}\\n')\n"
        "provider.add_span_processor(export.SimpleSpanProcessor(printer))\n"
        "trace.set_tracer_provider(provider)\n"
    )
    await yard.enqueue(app.in_loop.bind())
    process = spawn("worker", "own:worker", "--once", url=url, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url)
    assert await process.exits() == 0
    assert "own: work in loop\nown: process default\n" in process.output
    assert collector.spans == []


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
async def test_a_collector_that_never_answers_holds_up_neither_jobs_nor_the_exit(yard, url, spawn, protocol):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        process = spawn(
            *("worker", app.TARGET, "--metrics-port=0"),
            url=url,
            OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{silent.getsockname()[1]}",
            OTEL_EXPORTER_OTLP_PROTOCOL=protocol,
            OTEL_EXPORTER_OTLP_TIMEOUT="600",
            OTEL_BSP_MAX_QUEUE_SIZE="10",
        )
        address = await address_of(process)
        await yard.enqueue_many([app.plain.bind("")] * 100)

        async def counts():
            seen = parsed((await get(address)).text)
            return seen["jobs_completed_total", "default", "plain"] == 100 and seen

        # Ten wait in the queue, and at most ten in the request that is never answered.
        assert 80 <= (await eventually(counts))["spans_dropped_total",] <= 90
        process.terminate()
        assert await process.exits() == 0


def test_the_signals_and_child_processes_share_one_wait_at_exit(monkeypatch):
    now = 100.0

    class Stuck(threading.Thread):
        def join(self, seconds):
            nonlocal now
            now += seconds

    monkeypatch.setattr(export, "monotonic", lambda: now)
    monkeypatch.setattr(export, "_exit", export._Exit())
    export._exit.senders += [Stuck(), Stuck()]
    with export.waiting_for_others():
        now += 0.75
    export.flush_at_exit()
    export.flush_at_exit()
    assert now == 102
