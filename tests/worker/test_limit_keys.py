"""Limit keys whose jobs differ: in their figures, their queues, or the workers that can take them."""

import asyncio
from datetime import timedelta
from itertools import count

import pytest

from jobyard import Limit, Worker, job
from jobyard.operations.jobs import get_job_detail
from jobyard.operations.limit_keys import get_key
from jobyard.operations.waiting import why_waiting
from tests.support import buffers, eventually, reaches
from tests.support.sql import open_sql

HOUR = timedelta(hours=1)
ONE = Limit("api", concurrency=1)
CLAIM = """
    SELECT args::json ->> 'name'
    FROM jobyard.claim_jobs($1, nextval('jobyard.leased_claim'), $2, $3, '{}', '{}', $4, $4, 101::int2, NULL, 0)
    WHERE claim IS NOT NULL ORDER BY claim"""


@job("common")
async def common(ctx, name: str = ""): ...


@job("rare")
async def rare(ctx, name: str = ""): ...


class Fleet:
    """Workers are rows, so nothing happens but what a test does."""

    def __init__(self, sql):
        self._sql, self._numbers = sql, count(1)

    async def hire(self, queue="default", types=("common", "rare")):
        number = next(self._numbers)
        await self._sql.execute(
            "INSERT INTO jobyard.worker (id, name, host, pid, version, state, concurrency, queues, types, lost_after)"
            " VALUES ($1, 'w', 'h', 1, '', 'running', 50, jsonb_build_object($2::text, 50), $3, '1 hour')",
            *(number, queue, types),
        )

        async def claim(most=50):
            return [name for (name,) in await self._sql.fetch(CLAIM, number, queue, types, most)]

        return claim

    async def finish(self):
        await self._sql.execute("DELETE FROM jobyard.live_job WHERE state = 'active'")

    async def look(self):
        await self._sql.execute("SELECT jobyard.wake_limits('{api}')")
        await self._sql.execute("SELECT jobyard.advance_limits()")

    def count(self, state):
        return self._sql.fetchval("SELECT count(*) FROM jobyard.live_job WHERE state = $1", state)


@pytest.fixture
def pool(yard):
    return yard._pool


@pytest.fixture
def fleet(sql):
    return Fleet(sql)


@pytest.mark.parametrize("most", [1, 50])
async def test_no_job_runs_beside_more_than_its_concurrency_allows_whatever_the_others_carry(yard, fleet, most):
    figures = {"a": None, "b": 3, "c": None, "d": 5, "e": 1, "f": None, "g": 5, "h": 2, "i": 2, "j": 5}
    await yard.enqueue_many(common.bind(name).options(limit=Limit("api", concurrency=n)) for name, n in figures.items())
    claim, waves = await fleet.hire(), []
    for _ in range(6):
        waves.append("")
        for _ in range(4):
            waves[-1] += "".join(await claim(most))
            await fleet.look()
        await fleet.finish()
        await fleet.look()
    assert waves == ["abc", "d", "e", "fg", "hi", "j"]


@pytest.mark.parametrize("other", ["api", Limit("api", concurrency=9)])
async def test_a_rate_holds_the_keys_jobs_that_have_none_until_no_job_carries_it(
    yard, pool, fleet, advance_clock, other
):
    paced, bare = common.bind("paced").options(limit=Limit("api", rate=3, per=HOUR)), common.bind("bare")
    *_, last = await yard.enqueue_many([paced, *[bare.options(limit=other)] * 8])
    claim = await fleet.hire()
    assert await claim() == ["paced", "bare", "bare"]
    await fleet.finish()
    await fleet.look()
    assert await claim() == []

    usage = await get_key(pool, "api")
    assert (usage.rate, usage.per, usage.starts, usage.waiting) == (3, 3600, 3, 6)
    assert "3 starts in 1 h" in (await why_waiting(pool, await get_job_detail(pool, last.id))).sentence
    await advance_clock(minutes=61)
    await fleet.look()
    assert await claim() == ["bare"] * 6


async def test_a_key_keeps_its_order_across_queues_beside_jobs_that_nobody_takes(yard, fleet):
    a, b, gone = await fleet.hire("a"), await fleet.hire("b"), await fleet.hire("gone")
    await yard.enqueue_many([common.bind("gone").options(queue="gone", limit=ONE)] * 100)
    wanted = {"a2": 0, "b2": 0, "a3": 0, "b3": 0, "a1": 5, "b1": 5}
    await yard.enqueue_many(common.bind(n).options(queue=n[0], priority=p, limit=ONE) for n, p in wanted.items())
    assert (await gone(), await a(), await b()) == (["gone"], [], [])
    order = []
    for _ in range(7):
        await fleet.finish()
        await fleet.look()
        order += [*await a(), *await b()]
    assert order == ["a1", "b1", "a2", "b2", "a3", "b3"]


async def test_new_jobs_do_not_overtake_another_queues_job_that_waits_for_the_key(yard, pool, fleet):
    a, b = await fleet.hire("a"), await fleet.hire("b")
    await yard.enqueue_many(common.bind(name).options(queue="b", limit=ONE) for name in ("b1", "b2"))
    assert await b() == ["b1"]
    await fleet.finish()
    new = await yard.enqueue(common.bind("a1").options(queue="a", limit=ONE))
    assert (await why_waiting(pool, await get_job_detail(pool, new.id))).cause == "key_limit"
    assert await a() == []


async def test_a_worker_passes_the_line_of_one_that_is_busy_and_sets_aside_only_its_own_jobs(yard, pool, fleet):
    busy, other = await fleet.hire(types=["rare"]), await fleet.hire(types=["common"])
    await yard.enqueue_many([rare.bind("rare").options(limit=ONE)] * 100)
    assert await busy() == ["rare"]
    await fleet.finish()
    await fleet.look()
    first, _ = await yard.enqueue_many(common.bind(name).options(limit=ONE) for name in "ab")
    assert (await why_waiting(pool, await get_job_detail(pool, first.id))).cause == "runnable"
    assert await other() == ["a"]
    assert await fleet.count("available") == 1
    await fleet.finish()
    await fleet.look()
    assert await other() == ["b"]


async def test_a_keys_backlog_in_a_paused_queue_costs_its_other_jobs_nothing(yard, sql, fleet):
    claim, _ = await fleet.hire(), await fleet.hire("paused")

    async def cost():
        await yard.enqueue_many([common.bind().options(limit=ONE)] * 2)
        pages = await buffers(sql, CLAIM, 1, "default", ["common"], 2)
        await fleet.finish()
        await sql.execute("SELECT jobyard.wake_limits('{api}')")
        pages += await buffers(sql, "SELECT jobyard.advance_limits()")
        assert len(await claim()) == 1
        await fleet.finish()
        return pages

    async def backlog(jobs):
        await sql.execute(
            """INSERT INTO jobyard.live_job (
                id, type, queue, args, created_at, run_at, state, waits_for, limit_key, options)
            SELECT gen_random_uuid(), 'common', 'paused', '{}', now(), '2000-01-01', state, waits_for, 'api',
                   '{"limit": {"concurrency": 1}}'
            FROM (VALUES ('available', NULL), ('pending', 'limit')) s (state, waits_for), generate_series(1, $1)""",
            jobs,
        )

    await sql.execute("ALTER TABLE jobyard.live_job SET (autovacuum_enabled = false); ANALYZE")
    await backlog(10)
    await cost()  # so that planning is not counted
    small = await cost()
    await backlog(10_000)
    assert await cost() < 2 * small


@pytest.mark.parametrize("obstacle", ["paused", "unserved", "queue's limit", "type", "flag", "quiet"])
async def test_a_drain_runs_a_keys_jobs_behind_a_line_that_cannot_move(yard, url, sql, fleet, obstacle):
    queue = "default" if obstacle in ("type", "flag", "quiet") else "other"
    stuck = (rare if obstacle in ("type", "quiet") else common).bind().options(queue=queue, limit=ONE)
    await yard.enqueue_many([stuck.options(flags=["b"]) if obstacle == "flag" else stuck] * 1000)
    free = await yard.enqueue_many([common.bind().options(limit=ONE, flags=["a"])] * 3)
    await sql.execute("UPDATE jobyard.live_job SET state = 'pending', waits_for = 'limit'")
    await sql.execute("SELECT jobyard.wake_limits('{api}')")
    if obstacle == "paused":
        await yard.pause("other")
    elif obstacle == "queue's limit":
        await yard.limit_queue("other", rate=1, per=HOUR)
    elif obstacle == "quiet":
        await fleet.hire()
        await sql.execute("UPDATE jobyard.worker SET quiet = true")

    queues = ["default"] if obstacle == "unserved" else ["default", "other"]
    await Worker(url, jobs=[common], queues=queues, forbidden_flags=lambda: ["b"]).run(once=True)
    assert [(await yard.get(sent.id)).state for sent in free] == ["completed"] * 3
    assert await fleet.count("pending") > 0


async def test_without_listen_used_up_keys_hold_up_no_other_job(yard, fleet, start_worker):
    calls = [common.bind().options(limit=Limit(f"user:{n}", rate=1, per=HOUR)) for n in range(50)]
    await yard.enqueue_many(calls)
    assert len(await (await fleet.hire())()) == 50
    *_, free = await yard.enqueue_many([*calls, common.bind()])
    await start_worker(common, listen="never", poll_interval=HOUR, concurrency=1)
    await reaches(yard, free, "completed")


async def test_without_listen_a_keys_next_job_does_not_wait_for_a_poll(yard, sql, start_worker):
    release = asyncio.Event()

    @job("gate", limit=ONE)
    async def gate(ctx):
        await release.wait()

    _, second = await yard.enqueue_many([gate.bind()] * 2)
    worker = await start_worker(gate, listen="never")
    await reaches(yard, second, "pending")
    [promoter] = [loop for loop in worker.engine.loops if loop.name == "promoter"]
    step, steps = promoter.step, []

    async def step_only_when_woken():
        steps.append(await step())
        return HOUR.total_seconds()

    promoter.step = step_only_when_woken
    await eventually(lambda: steps)
    release.set()
    await reaches(yard, second, "completed")


async def test_jobs_with_no_rate_are_held_to_that_of_a_job_that_waits_behind_them(yard, fleet, advance_clock):
    paced = Limit("api", rate=2, per=HOUR)
    await yard.enqueue_many(common.bind(n).options(limit=paced if n.isupper() else "api") for n in "AbcdeFghijk")
    claim, waves = await fleet.hire(), []
    for _ in range(4):
        waves.append("")
        for _ in range(3):
            await fleet.look()
            waves[-1] += "".join(await claim())
            await fleet.finish()
        await advance_clock(minutes=61)
    assert waves == ["Ab", "cd", "eF", "ghijk"]


async def test_starts_between_two_jobs_with_a_rate_count_against_the_second(yard, sql, fleet, advance_clock):
    paced, bare = common.bind("paced").options(limit=Limit("api", rate=2, per=HOUR)), common.bind("bare")
    claim = await fleet.hire()
    await yard.enqueue(paced)
    assert await claim() == ["paced"]
    await fleet.finish()
    await advance_clock(minutes=90)
    await sql.execute("SELECT jobyard.roll_up_stats()")
    await yard.enqueue_many([bare.options(limit="api")] * 3)
    assert await claim() == ["bare"] * 3
    await yard.enqueue(paced)
    assert await claim() == []


async def test_a_dead_letter_lends_no_rate(yard, sql, fleet):
    dead = await yard.enqueue(common.bind().options(limit=Limit("api", rate=1, per=HOUR)))
    await sql.execute("SELECT jobyard.bury_jobs(ARRAY[$1::uuid], 'exhausted')", dead.id)
    await yard.enqueue_many([common.bind("bare").options(limit="api")] * 3)
    assert await (await fleet.hire())() == ["bare"] * 3


@pytest.mark.parametrize("scope", ["queue", "key", "job"])
async def test_a_claim_that_is_handed_back_gives_back_its_own_start_and_no_other(yard, sql, fleet, scope):
    async def hand_back(name):
        others = "ARRAY(SELECT claim FROM jobyard.live_job WHERE claim IS NOT NULL AND args ->> 'name' <> $1)"
        assert await sql.fetchval(f"SELECT jobyard.hand_back_unknown(1, {others}, 1000000)", name) == 1
        await fleet.look()

    claim = await fleet.hire()
    await yard.enqueue(common.bind("early").options(limit="api"))
    assert await claim() == ["early"]
    if scope != "job":
        await (
            yard.limit_key("api", rate=2, per=HOUR) if scope == "key" else yard.limit_queue("default", rate=2, per=HOUR)
        )
    limit = Limit("api", rate=2 if scope == "job" else None, per=HOUR)
    await yard.enqueue_many(common.bind(name).options(limit=limit) for name in "abc")
    assert await claim() == ["a", "b"]
    await hand_back("early")  # It was claimed before there was a rate.
    assert await claim() == []
    await hand_back("a")
    assert await claim() == ["early"]
    await hand_back("early")
    await hand_back("b")
    assert await claim() == ["early", "a"]


@pytest.mark.parametrize("control", ["pause", "limit"])
async def test_a_claim_under_way_minds_a_control_that_was_set_before_its_jobs_came(yard, sql, connect, fleet, control):
    claim, other = await fleet.hire(), await connect()
    await other.execute("""
        CREATE OR REPLACE FUNCTION jobyard.has_tenants(of_queue text) RETURNS SETOF boolean
        LANGUAGE sql AS 'SELECT pg_advisory_xact_lock(7); SELECT true WHERE false';
        SELECT pg_advisory_lock(7)""")
    claiming = asyncio.create_task(claim())
    await eventually(lambda: other.fetchval("SELECT pg_blocking_pids($1) <> '{}'", sql.get_server_pid()))
    await (yard.pause("default") if control == "pause" else yard.limit_queue("default", concurrency=1))
    await yard.enqueue_many([common.bind()] * 3)
    await other.execute("SELECT pg_advisory_unlock(7)")
    assert len(await claiming + await claim()) == (control == "limit")


async def test_two_looks_at_the_same_moment_release_a_keys_room_once(url, yard, sql, fleet):
    await yard.enqueue_many(common.bind(name).options(limit=ONE) for name in "abc")
    claim = await fleet.hire()
    assert await claim() == ["a"]
    await fleet.finish()
    other = await open_sql(url)
    async with sql.transaction():
        await sql.execute("SELECT jobyard.lock_limits('key', '{api}')")
        second = asyncio.create_task(other.execute("SELECT jobyard.advance_limits()"))
        await eventually(lambda: sql.fetchval("SELECT pg_blocking_pids($1) <> '{}'", other.get_server_pid()))
        await sql.execute("SELECT jobyard.advance_limits()")
    await second
    await other.close()
    assert (await fleet.count("available"), await claim()) == (1, ["b"])
