"""Speed, guarded by what does not depend on the machine: statements sent and pages touched."""

import asyncio
import threading
from collections import Counter
from contextlib import closing
from itertools import pairwise

import pytest

from jobyard import job
from jobyard.concurrency.threads import Threads
from jobyard.store.connect.database import Connection
from jobyard.worker.scan import Scan
from tests.support import buffers, eventually

CLAIM = "SELECT * FROM jobyard.claim_jobs(1, $1, 'default', '{noop}', '{}', '{}', 10, 100, $2, $3, $4, $5)"
FROM_THE_START = (101, None, 0, -101)
COMPLETE = "SELECT jobyard.complete_jobs(1, $1, array_fill(0.0, '{100}'), array_fill(0.0, '{100}'), '{}', '{}', '{}')"
PAGES_A_JOB = 20

BACKLOG = """
    INSERT INTO jobyard.live_job (id, type, queue, args, created_at, run_at, state, group_key, limit_key, waits_for)
    SELECT gen_random_uuid(), 'noop', 'default', '{{}}', now(), now() + interval '{}', '{}', {}, {}, {}
    FROM generate_series(1, 40000) n"""
BACKLOGS = {
    "one busy group": BACKLOG.format("-1 hour", "pending", "'busy'", "NULL", "NULL"),
    "many tiny groups": BACKLOG.format("-1 hour", "pending", "n::text", "NULL", "NULL"),
    "scheduled": BACKLOG.format("1 hour", "scheduled", "NULL", "NULL", "NULL"),
    "throttled": BACKLOG.format("-1 hour", "pending", "NULL", "'key'", "'limit'"),
    "the same queue's tail": BACKLOG.format("1 hour", "available", "NULL", "NULL", "NULL"),
}


@job("noop")
async def noop(ctx):
    pass


@pytest.fixture
async def sql(sql):
    await sql.execute(
        """ALTER TABLE jobyard.live_job SET (autovacuum_enabled = false);
        INSERT INTO jobyard.worker (id, name, host, pid, version, state, concurrency, queues, types, lost_after)
        VALUES (1, 'w', 'h', 1, '', 'running', 1, '{}', '{}', '1 hour')"""
    )
    return sql


@pytest.fixture
def statements(monkeypatch):
    sent, use = Counter(), Connection.use

    def counted(connection, *arguments):
        sent["all"] += 1
        return use(connection, *arguments)

    monkeypatch.setattr(Connection, "use", counted)
    return sent


@pytest.mark.parametrize("backlog", BACKLOGS)
async def test_a_backlog_that_statistics_know_nothing_of_costs_a_claim_nothing(yard, sql, backlog):
    async def round_of_100(first):
        """Half are in groups of their own, so that passing turns is counted too."""
        await yard.enqueue_many(noop.bind().options(group=f"g{n}" if n % 2 else None) for n in range(100))
        return [
            await buffers(sql, "SELECT jobyard.advance_jobs()"),
            await buffers(sql, CLAIM, first, *FROM_THE_START),
            await buffers(sql, COMPLETE, range(first, first + 100)),
        ]

    # The session makes its plans while the table is known to be empty, and keeps them.
    await sql.execute("ANALYZE; SET plan_cache_mode = force_generic_plan")
    await round_of_100(1)
    await sql.execute(BACKLOGS[backlog])
    assert max(await round_of_100(101)) < 100 * PAGES_A_JOB
    assert await sql.fetchval("SELECT count(*) FROM jobyard.jobs WHERE state = 'completed'") == 200


async def test_under_an_old_snapshot_only_a_rescan_pays_for_the_jobs_that_have_passed(yard, sql, connect):
    report = await connect()
    await report.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    await yard.enqueue_many([noop.bind()] * 60_300)
    last = await sql.fetchrow(
        """WITH gone AS (DELETE FROM jobyard.live_job WHERE seq <= 60000 RETURNING priority, run_at, seq)
        SELECT * FROM gone ORDER BY seq DESC LIMIT 1"""
    )

    def looking_and_finding_nothing():
        return buffers(sql, CLAIM.replace("10, 100", "1, 1").replace("{noop}", "{other}"), 1, *FROM_THE_START)

    await sql.execute(CLAIM, 201, *last, -101)  # so that planning is not counted
    assert await buffers(sql, CLAIM, 1, *last, -101) < 100 * PAGES_A_JOB
    assert await buffers(sql, CLAIM, 101, 101, None, 0, last["priority"]) < 50
    held = await looking_and_finding_nothing()
    await report.execute("COMMIT")

    async def recovered():
        await sql.execute("SELECT pg_current_xact_id()")  # A session looks at the horizon again only once it moves.
        return await looking_and_finding_nothing() < held / 2

    await eventually(recovered)


async def test_under_an_old_snapshot_an_outcome_does_not_pay_for_the_workers_earlier_claims(yard, sql, connect):
    await (await connect()).execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    await yard.enqueue_many([noop.bind()] * 60_100)
    await sql.execute(
        """ANALYZE; UPDATE jobyard.live_job SET state = 'active', worker_id = 1, claim = seq, claimed_at = now();
        DELETE FROM jobyard.live_job WHERE seq <= 60000"""
    )
    await sql.execute(COMPLETE, range(-100, 0))  # so that planning is not counted
    assert await buffers(sql, COMPLETE, range(60_001, 60_101)) < 100 * PAGES_A_JOB / 2
    assert await sql.fetchval("SELECT count(*) FROM jobyard.live_job") == 0


def test_costly_rescans_get_a_small_share_of_the_time_and_priorities_are_still_looked_at():
    scan, now, spent, looks = Scan(), 1000.0, Counter(), []
    while now < 1060:
        priority, _, _, above = scan.begin(now)
        kind = "resume" if priority == 0 else "above" if above == 0 else "rescan"
        looks += [now] * (kind != "resume")
        cost = {"resume": 0.01, "above": 0.0002, "rescan": 0.06}[kind]
        spent[kind] += cost
        now += cost
        scan.end(
            []
            if kind == "above"
            else [{"priority": 0, "run_at": None, "seq": 1, "turn": None, "options": None, "tenant": None}],
            1,
            1,
            now,
        )
    assert 0 < spent["rescan"] < 0.05 * spent.total()
    assert max(later - earlier for earlier, later in pairwise(looks)) < 0.12


async def test_a_thousand_jobs_take_few_statements(yard, start_worker, statements):
    await yard.enqueue_many([noop.bind()] * 30_000)
    worker = await start_worker(noop)
    await eventually(lambda: worker.metrics.series("default", "noop").completed == 30_000)
    # About 6 on an idle machine. Batches shrink with the pace, so a busy one takes more.
    assert statements["all"] / 30 < 60


async def test_sync_calls_that_end_while_the_loop_is_busy_wake_it_once_and_none_is_lost(monkeypatch):
    loop, wakes, everybody = asyncio.get_running_loop(), [], threading.Barrier(21)
    wake = loop.call_soon_threadsafe
    monkeypatch.setattr(loop, "call_soon_threadsafe", lambda *call: wakes.append(wake(*call)))
    with closing(Threads()) as threads:
        assert await threads.call(lambda: "alone") == ("alone", None)
        calls = [asyncio.create_task(threads.call(everybody.wait)) for _ in range(20)]
        await asyncio.sleep(0)
        places = {everybody.wait(10)}
    while threads.any_alive():  # The loop stays busy until all have ended.
        threading.Event().wait(0.001)
    assert places | {place for place, _ in await asyncio.gather(*calls)} == set(range(21))
    assert len(wakes) == 2


async def test_an_idle_worker_sends_few_statements_however_many_queues_it_serves(start_worker, statements):
    worker = await start_worker(noop, queues=[f"q{n}" for n in range(50)])
    await eventually(lambda: not any(lane.has_work for lane in worker.engine.slots.lanes.values()))
    await asyncio.sleep(1.5)
    loop, before = asyncio.get_running_loop(), statements["all"]
    began = loop.time()
    await asyncio.sleep(4)
    assert (statements["all"] - before) / (loop.time() - began) <= 5.5


async def test_a_completion_passes_its_turn_on_without_a_search_for_another_holder(yard, sql):
    await yard.enqueue_many(noop.bind().options(group=f"g{n % 100}") for n in range(200))
    await sql.execute("SELECT jobyard.advance_jobs()")
    await sql.execute(CLAIM, 1, *FROM_THE_START)
    searches = "SELECT pg_stat_get_xact_numscans('jobyard.live_job_group_holder'::regclass)"
    async with sql.transaction():
        before = await sql.fetchval(searches)
        await sql.execute(COMPLETE, range(1, 101))
        assert await sql.fetchval(searches) == before
    assert await sql.fetchval("SELECT count(*) FROM jobyard.live_job WHERE state = 'available'") == 100
