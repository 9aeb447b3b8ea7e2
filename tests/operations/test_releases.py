"""Releases and snoozes' reasons, from a real worker to the figures of a type."""

import pytest
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider

from jobyard import InvalidInput, Retry, Snooze, Worker, job
from jobyard.operations.criteria import DeadCriteria, JobCriteria
from jobyard.operations.dead_letters import list_causes
from jobyard.operations.deploys import list_deploys
from jobyard.operations.error_causes import list_retrying
from jobyard.operations.jobs import get_job_detail
from jobyard.operations.reading import now
from jobyard.operations.trends.suspects import find_suspects
from jobyard.operations.types import get_type, list_types
from jobyard.operations.waiting import why_waiting
from jobyard.values.secret_names import MASK
from tests.support import reaches, seconds

SECRET = "sk-0123456789abcdef"


@job("charge", retry=Retry(max_attempts=2, initial=seconds(600)))
async def charge(ctx, does="nothing", api_token=None):
    if does == "fail":
        raise ValueError(f"card {ctx.id} declined")
    if does == "snooze":
        raise Snooze(seconds(3600), reason=f"429 for\n{api_token}\0")


def test_the_release_is_the_setting_or_else_opentelemetrys_service_version(monkeypatch):
    def release(**given):
        return Worker(jobs=[charge], **given).config.release

    assert release() is None
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "team=pay, service.version = 1.0%2Bb7")
    assert release() == "1.0+b7"
    provider = TracerProvider(resource=Resource({"service.version": "2.0"}), shutdown_on_exit=False)
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    assert release() == "2.0"
    monkeypatch.setenv("JOBYARD_RELEASE", " 3.0\n")
    assert (release(), release(release=412)) == ("3.0", "412")
    with pytest.raises(InvalidInput, match="at most 100 characters"):
        release(release="v" * 101)


@job("charge.apart", process=True)
def charge_apart(ctx, api_token):
    raise Snooze(seconds(3600), reason=f"429 for {api_token}")


async def test_a_reason_comes_masked_from_a_child_process(yard, start_worker):
    await start_worker(charge_apart)
    [attempt] = (await reaches(yard, await yard.enqueue(charge_apart.bind(SECRET)), "scheduled")).attempts
    assert attempt.snooze_reason == f"429 for {MASK}"


async def test_no_steady_type_has_its_past_read_however_many_there_are(pool, sql):
    await sql.execute(
        """INSERT INTO jobyard.type_rollup (
               step, at, type, release, queue, completed, errors, first_errors, snoozed, arrived, minutes,
               first_at, last_at)
           SELECT step, at, 't' || n, 'v1', 'q', 20 * m, n % 2 * 8 * m, n % 2 * 6 * m, n % 3 * 40 * m, 20 * m,
                  -1, at, at
           FROM (VALUES (interval '1 minute', 1), ('1 hour', 60), ('24 hours', 1440)) steps (step, m),
                generate_series(0, 4) back, generate_series(1, 1000) n,
                LATERAL (SELECT date_bin(step, now(), '2000-01-01Z') - back * step AS at) moment"""
    )
    await sql.execute("UPDATE jobyard.type_rollup SET first_errors = 9 WHERE type = 't500' AND step = '1 minute'")
    assert (await find_suspects(pool, {}, await now(pool))).kinds == {"t500": ["errors"]}


async def test_attempts_figures_and_deploys_know_the_release(yard, pool, sql, start_worker, advance_clock):
    async def run(release, *calls):
        worker = await start_worker(charge, release=release)
        jobs = [await reaches(yard, await yard.enqueue(call), state) for call, state in calls]
        worker.stop()
        await worker.task
        return jobs

    [done] = await run("v1", (charge.bind(), "completed"))
    await run("v1")
    failed, snoozed = await run("v2", (charge.bind("fail"), "retryable"), (charge.bind("snooze", SECRET), "scheduled"))
    [retrying] = (await list_retrying(pool, JobCriteria())).items
    assert (retrying.count, retrying.first_release) == (1, "v2")
    await advance_clock(minutes=20)
    worker = await start_worker(charge, release="v1")
    dead = await reaches(yard, failed, "discarded")
    worker.stop()
    await worker.task

    assert [[attempt.release for attempt in each.attempts] for each in (done, dead)] == [["v1"], ["v2", "v1"]]
    assert (done.release, failed.release, dead.release) == ("v1", "v2", "v1")
    deploys = [(each.release, each.rollback) for each in await list_deploys(pool)]
    assert deploys == [("v1", True), ("v2", False), ("v1", False)]
    reason = snoozed.attempts[0].snooze_reason
    assert reason.startswith("429 for ")
    assert SECRET not in reason
    assert f"snoozed it (“{reason}”)" in (await why_waiting(pool, await get_job_detail(pool, snoozed.id))).sentence

    for _ in ("partly in the tally", "all folded"):
        detail = await get_type(pool, "charge", "1h")
        [listed] = await list_types(pool, "1h")
        for it in (detail.figures.recent, listed.recent):
            assert (it.arrived, it.completed, it.errors, it.failed, it.snoozed) == (3, 1, 2, 1, 1)
        assert [(each.release, each.figures.attempts) for each in detail.releases] == [("v2", 1), ("v1", 2)]
        assert [(each.count, each.first_release) for each in detail.errors] == [(2, "v2")]
        [cause] = (await list_causes(pool, DeadCriteria())).items
        assert (cause.fingerprint, cause.first_release) == (retrying.fingerprint, "v2")
        assert detail.snooze_reasons == [(reason, 1)]
        assert (await get_type(pool, "charge", "24h")).figures.recent.durations.total() == 3
        await sql.execute("SELECT jobyard.fold_tally()")
