"""A worker's /metrics agrees with the jobs that ran."""

import asyncio
from contextlib import closing
from datetime import UTC, datetime, timedelta

import httpx
from prometheus_client.parser import text_string_to_metric_families

from jobyard import Retry, Snooze, job
from jobyard.telemetry.endpoint import Endpoint
from tests.support import eventually


@job("work", queue="main", retry=Retry(max_attempts=3, backoff=[timedelta(0)]))
async def work(ctx, failures: int, seconds: float = 0):
    await asyncio.sleep(seconds)
    if failures < 0:
        raise Snooze(timedelta(days=1))
    if ctx.attempt <= failures:
        raise ValueError


@job("idle", queue="main")
async def idle(ctx):
    pass


def scrape(port, job_type):
    text = httpx.get(f"http://127.0.0.1:{port}/metrics").text
    return {
        sample.name.removeprefix("jobyard_") + sample.labels.get("le", ""): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if (sample.labels.get("queue"), sample.labels.get("type")) == ("main", job_type)
    }


async def test_counters_and_histograms_agree_with_the_jobs_and_with_the_database(yard, sql, start_worker):
    overdue = work.bind(0).options(run_at=datetime.now(UTC) - timedelta(minutes=20))
    calls = (
        [work.bind(0)] * 100 + [work.bind(2)] * 10 + [work.bind(9)] * 5 + [work.bind(-1), work.bind(0, 0.3), overdue]
    )
    await yard.enqueue_many(calls)
    worker = await start_worker(work, idle)
    await eventually(lambda: sql.fetchval("SELECT count(*) = 117 FROM jobyard.jobs WHERE finished_at IS NOT NULL"))
    worker.stop()
    await worker.task

    with closing(Endpoint(worker, "127.0.0.1", 0)) as endpoint:
        seen, untouched = scrape(endpoint.port, "work"), scrape(endpoint.port, "idle")
    counts = [seen[f"jobs_{name}_total"] for name in ("started", "completed", "retried", "failed")]
    assert counts == [148, 112, 30, 5]
    assert list(await sql.fetchrow("SELECT sum(completed), sum(retried), sum(failed) FROM jobyard.stats")) == counts[1:]
    assert seen["job_duration_seconds_count"] == seen["job_wait_seconds_count"] == 148
    assert seen["job_duration_seconds_sum"] >= 0.29
    assert seen["job_duration_seconds_bucket0.25"] < 148
    assert (seen["job_wait_seconds_bucket900.0"], seen["job_wait_seconds_bucket1800.0"]) == (147, 148)
    assert (untouched.keys(), set(untouched.values())) == (seen.keys(), {0})
