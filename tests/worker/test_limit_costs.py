"""What limits cost, in pages and calls, and that the work which they save loses no wake-up."""

import pytest

from jobyard import Limit
from jobyard.worker.scan import Scan
from tests.support import buffers
from tests.worker.test_limit_keys import CLAIM, HOUR, ONE, Fleet, common

COMPLETE = """
    SELECT jobyard.complete_jobs(1, array_agg(claim), array_agg(0.0), array_agg(0.0), '{}', '{}', '{}')
    FROM jobyard.live_job WHERE worker_id = 1"""
CALLS = "SELECT sum(calls) FROM pg_stat_xact_user_functions"
WAKE_UPS = "SELECT count(*) FROM jobyard.limit_wakeup"


@pytest.fixture
def fleet(sql):
    return Fleet(sql)


async def test_keys_far_from_their_limits_cost_no_call_each_and_no_upkeep(yard, sql, fleet):
    await yard.enqueue_many(common.bind().options(limit=Limit(f"k{n}", concurrency=5)) for n in range(100))
    claim = await fleet.hire()
    async with sql.transaction():
        await sql.execute("SET LOCAL track_functions = 'all'")
        assert len(await claim(100)) == 100
        await sql.execute(COMPLETE)
        assert await sql.fetchval(CALLS) < 30
    assert await sql.fetchval(WAKE_UPS) == 0


async def test_a_line_that_forms_while_the_running_job_completes_moves_on(yard, sql, connect, fleet):
    await yard.enqueue(common.bind("first").options(limit=ONE))
    claim, completer = await fleet.hire(), await connect()
    assert await claim() == ["first"]
    await completer.execute(f"BEGIN; {COMPLETE}")
    await yard.enqueue(common.bind("second").options(limit=ONE))
    assert await claim() == []
    assert await sql.fetchval("SELECT next_in FROM jobyard.advance_limits()") < 0.1
    await completer.execute("COMMIT")
    await sql.execute("SELECT jobyard.advance_limits(at_once => true)")
    assert await claim() == ["second"]

    # A full key is left alone while nothing ends, and a snapshot that is older than its line still wakes it.
    await completer.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    await yard.enqueue(common.bind("third").options(limit=ONE))
    assert await claim() == []
    assert await sql.fetchval("SELECT next_in FROM jobyard.advance_limits()") > 5
    await completer.execute(f"{COMPLETE}; COMMIT")
    await sql.execute("SELECT jobyard.advance_limits()")
    assert await claim() == ["third"]


async def test_a_start_costs_the_same_however_many_its_window_holds(yard, sql, fleet, advance_clock):
    await yard.limit_queue("default", rate=5000, per=HOUR)
    await yard.enqueue_many([common.bind()] * 10)
    await sql.execute("ANALYZE")
    claim, costs = await fleet.hire(), []
    for starts in (0, 400, 4594):
        await sql.execute(
            "SELECT jobyard.use_rate('queue', 'default', '{\"(0,1)\"}', $1) FROM generate_series(1, $2)", HOUR, starts
        )
        costs.append(await buffers(sql, CLAIM, 1, "default", ["common"], 1))
    assert costs[2] < costs[1] + 15
    assert len(await claim()) == 3
    await advance_clock(minutes=61)
    assert len(await claim()) == 4


@pytest.mark.parametrize(("limit", "claims_ahead"), [(None, True), ("api", False), (ONE, False)])
async def test_a_worker_does_not_try_to_claim_ahead_among_jobs_with_keys(yard, sql, fleet, limit, claims_ahead):
    await yard.enqueue(common.bind().options(limit=limit))
    await fleet.hire()
    rows = await sql.fetch(
        "SELECT * FROM jobyard.claim_jobs(1, 1, 'default', NULL, '{}', '{}', 1, 1, 101::int2, NULL, 0)"
    )
    scan = Scan()
    scan.begin(0)
    scan.end(rows, free=1, most=1, now=0)
    assert scan.ahead_refused != claims_ahead
