"""Runs overlap by policy, and are remembered however they end."""

import asyncio
from datetime import timedelta

import pytest

from jobyard import Discard, Retry, cron, every, job
from tests.support import eventually, reaches

HOUR = timedelta(hours=1)


@job("step")
async def step(ctx, fail: bool = False):
    if fail:
        raise Discard("No.")


@pytest.fixture
def gate():
    """A job type whose runs wait for `gate.open`, and note their intended hours in `gate.log`."""

    @job("gated")
    async def gated(ctx):
        gated.log.append(f"+{ctx.intended_at.hour}")
        try:
            await gated.open.wait()
        finally:
            gated.log.append(f"-{ctx.intended_at.hour}")

    gated.log, gated.open = [], asyncio.Event()
    return gated


async def states(yard, name):
    return [run.state for run in reversed((await yard.schedules.get(name)).runs)]


async def become(yard, name, *expected):
    async def there():
        return await states(yard, name) == list(expected)

    await eventually(there)


async def prune_everything(sql, set_clock):
    await set_clock("05:00", day=29)

    async def pruned():
        await sql.execute("SELECT jobyard.prune_history()")
        return await sql.fetchval("SELECT count(*) = 0 FROM jobyard.finished_job")

    await eventually(pruned)


@pytest.mark.parametrize(
    ("overlap", "meanwhile", "log"),
    [
        ("skip", ["active"], "+5 -5"),
        ("allow", ["active", "active"], "+5 +6 -5 -6"),
        ("queue", ["active", "pending"], "+5 -5 +6 -6"),
        ("cancel", ["cancelled", "active"], "+5 -5 +6 -6"),
    ],
)
async def test_a_tick_meets_an_unfinished_run_by_policy(yard, start_worker, set_clock, gate, overlap, meanwhile, log):
    await start_worker(gate, schedules=[cron("sync", "@hourly", gate.bind(), overlap=overlap)])
    await set_clock("05:00")
    await eventually(lambda: gate.log)
    await set_clock("06:00")

    async def moved_on():
        return (await yard.schedules.get("sync")).next_at.hour == 7

    await eventually(moved_on)
    await become(yard, "sync", *meanwhile)
    await eventually(lambda: f"+{4 + len(meanwhile)}" in gate.log or overlap == "queue")
    gate.open.set()
    await eventually(lambda: gate.log == log.split())
    assert (await yard.schedules.get("sync")).skipped_runs == (overlap == "skip")


async def test_backfilled_runs_go_one_at_a_time_in_order(yard, start_worker, set_clock, gate):
    await start_worker(gate, schedules=[cron("sync", "@hourly", gate.bind(), missed="backfill", window=9 * HOUR)])
    await set_clock("07:30")
    await become(yard, "sync", "active", "pending", "pending")
    gate.open.set()
    await eventually(lambda: gate.log == ["+5", "-5", "+6", "-6", "+7", "-7"])


async def test_a_failed_run_retries_with_its_intended_time_and_leaves_the_cadence(yard, start_worker, set_clock):
    seen = []

    @job("flaky", retry=Retry(max_attempts=2))
    async def flaky(ctx):
        seen.append((ctx.schedule, f"{ctx.intended_at:%H:%M %Z}"))
        if ctx.attempt == 1:
            raise ValueError("Not yet.")

    await start_worker(flaky, schedules=[cron("sync", "@hourly", flaky.bind())])
    await set_clock("05:00")
    await become(yard, "sync", "retryable")
    await set_clock("05:10")
    await become(yard, "sync", "completed")
    assert seen == [("sync", "05:00 UTC")] * 2
    assert f"{(await yard.schedules.get('sync')).next_at:%H:%M}" == "06:00"


@pytest.mark.parametrize("ending", ["completed", "cancelled", "expired", "dead", "deleted"])
async def test_a_run_is_remembered_and_starts_the_interval_however_it_ends(
    yard, sql, start_worker, set_clock, tick, ending
):
    call = step.bind(fail=ending in ("dead", "deleted"))
    expiry = 1.2 * HOUR if ending == "expired" else None
    await yard.schedules.save(every("sync", HOUR, call, since="finish", expires_after=expiry))
    for time in ("05:58", "06:58", "07:30"):
        await tick(time)
    waiting = await yard.schedules.get("sync")
    assert (len(waiting.runs), waiting.next_at, waiting.skipped_runs) == (1, None, 0)

    job_id, state = waiting.runs[0].job_id, ending if ending in ("completed", "cancelled") else "discarded"
    if ending == "cancelled":
        await yard.cancel(job_id)
    worker = await start_worker(step)
    await reaches(yard, job_id, state)
    worker.stop()
    await worker.task
    if ending == "deleted":
        await yard.delete(job_id)
    await tick("07:58")
    # Nobody saw when the deleted job ended, so its interval counts from the first look after.
    due = "08:58" if ending == "deleted" else "08:30"
    assert f"{(await yard.schedules.get('sync')).next_at:%H:%M}" == due

    await prune_everything(sql, set_clock)
    info = await yard.schedules.get("sync")
    assert [(run.state, run.kept) for run in info.runs] == [(state, ending == "dead")]
    assert (info.last_success_at and f"{info.last_success_at:%H:%M}") == ("07:30" if ending == "completed" else None)
    await tick()
    assert f"{(await yard.schedules.get('sync')).runs[0].intended_at:%H:%M}" == due


async def test_the_last_success_outlives_its_run_and_runs_do_not_pile_up(yard, sql, start_worker, set_clock, tick):
    await yard.schedules.save(cron("sync", "@hourly", step.bind()))
    worker = await start_worker(step)
    await set_clock("05:00")
    await become(yard, "sync", "completed")
    worker.stop()
    await worker.task
    for hour in range(6, 20):
        await tick(f"{hour:02}:00")
        await yard.cancel((await yard.schedules.get("sync")).runs[0].job_id)
    await prune_everything(sql, set_clock)
    info = await yard.schedules.get("sync")
    assert (info.last_success_at.hour, info.fired_runs, await states(yard, "sync")) == (5, 15, ["cancelled"] * 10)
    assert await sql.fetchval("SELECT count(*) FROM jobyard.schedule_run") == 10


async def test_a_run_that_an_operator_retries_counts_as_unfinished_again(yard, tick, fired):
    await yard.schedules.save(cron("sync", "@hourly", step.bind()))
    await tick("05:00")
    [run] = (await yard.schedules.get("sync")).runs
    await yard.cancel(run.job_id)
    await yard.retry(run.job_id)
    await tick("06:00")
    assert (await fired("sync"), await states(yard, "sync")) == (["1 05:00"], ["available"])
