"""A trickle of jobs does not pay for the many index entries that stand before it, and nothing is lost behind them."""

import asyncio
from datetime import UTC, datetime, timedelta
from math import inf
from time import monotonic

import pytest

from jobyard import Limit, job
from jobyard.store import claims
from jobyard.worker import floor
from tests.support import buffers, eventually, reaches

COUNT = 20_000
BACKLOG = f"""
    INSERT INTO jobyard.live_job (id, type, flags, queue, args, created_at, run_at, state, priority)
    SELECT gen_random_uuid(), $1, $2, 'default', '{{}}', now(), now() - interval '1 hour', 'available', n % 3 - 1
    FROM generate_series(1, {COUNT}) n"""
LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


@job("noop")
async def noop(ctx):
    pass


@pytest.fixture
def passed(monkeypatch):
    """How many index entries each look has read. No look at everything comes by itself."""
    monkeypatch.setattr(floor, "_ENTRIES_A_SECOND", 1)
    monkeypatch.setattr(floor, "_LONGEST_GAP", 3600)
    monkeypatch.setattr(floor, "_WIDE_FOR", 3600)
    monkeypatch.setattr(floor, "_MARGIN", timedelta(minutes=10))
    counts, find_work = [], claims.find_work

    async def look(*arguments):
        found = await find_work(*arguments)
        counts.extend(seen.passed for seen in found)
        return found

    monkeypatch.setattr(claims, "find_work", look)
    return counts


async def end_under_an_old_snapshot(sql, connect):
    await (await connect()).execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    await sql.execute("DELETE FROM jobyard.live_job")


async def settled_floor(worker):
    kept = worker.engine.claimer._scans["default"].floor
    await eventually(lambda: kept.since and worker.engine.claimer.working_at > monotonic())
    kept._hinted_look_at = inf
    await eventually(lambda: worker.engine.lookout.poll_now() or kept.at_every_priority)
    return kept


@pytest.mark.parametrize("line", [{"group": "g"}, {"limit": Limit("k", concurrency=1)}], ids=["group", "key"])
async def test_jobs_that_waited_in_a_line_read_none_of_what_ended_before_them(
    yard, sql, connect, start_worker, passed, line
):
    started, go = asyncio.Event(), asyncio.Event()

    @job("late")
    async def late(ctx):
        started.set()
        await go.wait()

    await sql.execute(BACKLOG, "late", None)
    await end_under_an_old_snapshot(sql, connect)
    worker = await start_worker(late)
    kept = await settled_floor(worker)
    due = datetime.now(UTC) - timedelta(minutes=20)
    sent = await yard.enqueue_many([late.bind().options(run_at=due, **line)] * 90)
    await eventually(lambda: setattr(kept, "_full_look_at", 0) or started.is_set())
    await eventually(lambda: kept.since and kept._full_look_at)
    await settled_floor(worker)
    passed.clear()
    go.set()
    await reaches(yard, sent[3], "completed")
    assert max(passed) < 1000


@pytest.mark.parametrize("before", ["unknown type", "forbidden flag", "old snapshot"])
async def test_a_trickle_reads_none_of_what_stands_before_it(
    yard, sql, connect, start_worker, monkeypatch, passed, before
):
    await sql.execute(BACKLOG, "other" if before == "unknown type" else "noop", ["gpu"] if "flag" in before else None)
    if before == "old snapshot":
        await end_under_an_old_snapshot(sql, connect)
    worker = await start_worker(noop, forbidden_flags=["gpu"])
    kept, bounds, claim = await settled_floor(worker), [], claims.claim
    passed.clear()
    monkeypatch.setattr(claims, "claim", lambda *first, **rest: bounds.append(rest["bounds"]) or claim(*first, **rest))
    for priority in (0, 100, -100, 1, -1, 0):
        await reaches(yard, await yard.enqueue(noop.bind().options(priority=priority)), "completed")
    assert max(passed) < 50
    again = "SELECT * FROM jobyard.claim_jobs($1, 1000, 'default', '{noop}', '{}', '{gpu}', 1, 1, $2, $3, $4, $5)"
    costs = [await buffers(sql, again, worker.engine.heartbeat.lease.worker_id, *each) for each in bounds[:1] + bounds]
    assert max(costs[1:]) < 50

    # Below the floor, a hint finds a job. With no hint, the look at everything does when its time comes.
    kept._hinted_look_at, kept.hinted = 0, False
    await reaches(yard, await yard.enqueue(noop.bind().options(run_at=LONG_AGO)), "completed")
    kept._wide_until, kept._hinted_look_at = 0, inf
    await eventually(lambda: kept.since and kept.since > LONG_AGO)
    await sql.execute("SET jobyard_hints.withheld = on")
    unannounced = await sql.fetchval("SELECT jobyard.enqueue('noop', run_at => $1)", LONG_AGO)
    kept._full_look_at = 0
    await reaches(yard, unannounced, "completed")
