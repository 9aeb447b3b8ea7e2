"""A trickle of jobs does not pay for the many index entries that stand before it, and nothing is lost behind them."""

from datetime import UTC, datetime, timedelta
from math import inf
from time import monotonic

import pytest

from jobyard import job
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


@pytest.mark.parametrize("before", ["unknown type", "forbidden flag", "old snapshot"])
async def test_a_trickle_reads_none_of_what_stands_before_it(yard, sql, connect, start_worker, monkeypatch, before):
    await sql.execute(BACKLOG, "other" if before == "unknown type" else "noop", ["gpu"] if "flag" in before else None)
    if before == "old snapshot":
        await (await connect()).execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
        await sql.execute("DELETE FROM jobyard.live_job")
    monkeypatch.setattr(floor, "_ENTRIES_A_SECOND", 1)
    monkeypatch.setattr(floor, "_LONGEST_GAP", 3600)
    monkeypatch.setattr(floor, "_MARGIN", timedelta(minutes=10))
    worker = await start_worker(noop, forbidden_flags=["gpu"])
    kept = worker.engine.claimer._scans["default"].floor
    kept._hinted_look_at = inf
    await eventually(lambda: kept.since and worker.engine.claimer.working_at > monotonic())
    passed, bounds, find_work, claim = [], [], claims.find_work, claims.claim

    async def look(*arguments):
        found = await find_work(*arguments)
        passed.extend(seen.passed for seen in found)
        return found

    monkeypatch.setattr(claims, "find_work", look)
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
    kept._off_until, kept._hinted_look_at = 0, inf
    await eventually(lambda: kept.since)
    await sql.execute("SET jobyard_hints.withheld = on")
    unannounced = await sql.fetchval("SELECT jobyard.enqueue('noop', run_at => $1)", LONG_AGO)
    kept._full_look_at = 0
    await reaches(yard, unannounced, "completed")
