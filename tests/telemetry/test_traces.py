"""Spans as a collector receives them from real processes."""

import os
import subprocess
import sys

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from tests.support import free_port, reaches
from tests.support.otlp import Receiver, attributes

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
def collector():
    with Receiver() as receiver:
        yield receiver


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


async def test_jobs_run_and_processes_exit_with_the_collector_down(run_one_job):
    done = await run_one_job(
        OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{free_port()}", OTEL_EXPORTER_OTLP_TIMEOUT="600"
    )
    assert done.attempt == 2
