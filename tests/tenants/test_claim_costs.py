"""The cost of the fair claim, by pages and rows that it touches."""

import re

import pytest

from jobyard.store.turns import Turns
from tests.support import buffers, eventually
from tests.tenants.rounds import fill, hire, limit, pause

CLAIM = """
    SELECT * FROM jobyard.claim_jobs(
        $1, nextval('jobyard.leased_claim'), 'default', '{work}', '{}', '{}', $2, $2, 101::int2, NULL, 0,
        turns => $3, marks => $4)"""
IN_LINE = """
    INSERT INTO jobyard.live_job (
        id, type, queue, args, created_at, run_at, tenant, state, waits_for, limit_key, options)
    SELECT gen_random_uuid(), 'work', 'default', '{}', now(), now(), tenant, 'pending', 'limit', 'api',
           '{"limit": {"concurrency": 99}}'
    FROM unnest($1::text[]) WITH ORDINALITY t (tenant, place), generate_series(1, $2) ORDER BY place"""
READ = "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relnamespace = 'jobyard'::regnamespace"


@pytest.fixture
async def worker(sql):
    """Its session makes its plans while the tables are known to be nearly empty, and keeps them."""
    worker = await hire(sql)
    await sql.execute("ALTER TABLE jobyard.live_job SET (autovacuum_enabled = false); ANALYZE")
    await limit(sql, "limited", concurrency=10_000, rate=10_000)
    await pause(sql, ["paused"])
    await fill(sql, ["limited", "paused", None], 2)
    await worker.waits()
    await worker.claim(10)
    return worker


async def cost(worker, most, turns=None):
    """Pages, and the rows and index entries that were read. By default the limited tenant is next."""
    sql = worker.sql
    if turns is None:
        spot = await sql.fetchval("SELECT jobyard.tenant_spot('limited')")
        (turns := Turns()).move_on([{"claim": 0, "priority": 0, "turn": [0, spot, 1]}])
    async with sql.transaction():
        before = await sql.fetchval(READ)
        pages = await buffers(sql, CLAIM, worker.id, most, turns.places, turns.marks)
        return pages, await sql.fetchval(READ) - before


async def test_a_claim_costs_the_same_whatever_the_number_of_tenants_and_the_size_of_a_flood(sql, worker):
    await fill(sql, ["limited", *(f"t{n}" for n in range(100))], 3)
    await cost(worker, 1)
    (few_pages, few_rows), single = await cost(worker, 100), await cost(worker, 1)
    assert few_pages < 100 * 30

    await fill(sql, ["paused"], 5000, priority=1)
    await fill(sql, ["paused", "limited", None, "flood"], 3000)
    await fill(sql, [f"u{n}" for n in range(10_000)], 1)
    await sql.execute(
        "INSERT INTO jobyard.job_limit (scope, name, weight)"
        " SELECT 'tenant', 'u' || n, 2 FROM generate_series(1, 5000) n"
    )
    pages, rows = await cost(worker, 100)
    assert pages < 1.6 * few_pages  # The indexes are one level deeper.
    assert rows < 2 * few_rows
    assert (await cost(worker, 1))[1] < 3 * single[1]

    await sql.execute("DELETE FROM jobyard.live_job WHERE tenant ~ '^[tu]' AND state = 'available'")
    await cost(worker, 1)  # It marks their index entries as dead.
    assert (await cost(worker, 100))[1] < 3 * few_rows
    assert await buffers(sql, "SELECT jobyard.find_work('{default}', '{work}', '{}')") < 200


async def test_under_an_old_snapshot_marks_spare_a_claim_the_jobs_that_have_passed(sql, worker, connect):
    await (await connect()).execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    await fill(sql, ["flood", None], 5000)
    await sql.execute("DELETE FROM jobyard.live_job WHERE seq % 5000 BETWEEN 7 AND 4800")
    await worker.claim(10)
    worker.turns.mark(worker.rows)
    assert (await cost(worker, 100, worker.turns))[1] < 500
    assert (await cost(worker, 100))[1] > 9000


async def test_among_many_tenants_one_mark_spares_a_claim_the_search_for_its_priority(sql, worker, connect):
    await (await connect()).execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    await fill(sql, [f"t{n}" for n in range(100)], 30)
    await sql.execute("DELETE FROM jobyard.live_job")
    await fill(sql, [f"u{n}" for n in range(100)], 2)
    await worker.claim(100)
    worker.turns.mark(worker.rows)
    read = "SELECT pg_stat_get_xact_tuples_returned('jobyard.live_job_ready'::regclass)"
    async with sql.transaction():
        before = await sql.fetchval(read)
        assert len(set(await worker.claim(100))) == 100
        assert await sql.fetchval(read) - before < 500


async def test_a_claim_that_goes_round_twice_does_not_compare_every_tenant_with_every_other(sql, worker):
    await fill(sql, [f"t{n}" for n in range(200)], 2)
    plans = []
    sql.add_log_listener(lambda _, notice: plans.append(notice.message))
    await sql.execute(
        """LOAD 'auto_explain'; SET auto_explain.log_level = notice; SET auto_explain.log_analyze = on;
        SET auto_explain.log_nested_statements = on; SET auto_explain.log_min_duration = 0"""
    )
    assert len(await worker.claim(300)) == 300
    await eventually(lambda: any("Function Scan on claim_jobs" in plan for plan in plans))
    assert any("CTE Scan on walk" in plan for plan in plans)
    assert sum(map(int, re.findall(r"Rows Removed by Join Filter: (\d+)", "".join(plans)))) < 300


async def test_a_flood_in_a_keys_line_costs_its_release_and_its_claim_nothing(sql, worker):
    async def line_up(tenants, each):
        await sql.execute(IN_LINE, tenants, each)
        await sql.execute("SELECT jobyard.wake_limits('{api}')")
        async with sql.transaction():
            before = await sql.fetchval(READ)
            await sql.execute("SELECT jobyard.advance_limits(at_once => true)")
            assert await worker.claim(100)
            return await sql.fetchval(READ) - before

    await line_up(["a"], 1)
    assert await line_up(["paused", "flood", None, "small"], 2500) < 1500
    assert {row["tenant"] for row in worker.rows} == {"flood", None, "small"}
