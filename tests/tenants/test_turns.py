"""The fair claim, in the store: who gets which start."""

import asyncio
import random
from collections import Counter
from itertools import groupby

import pytest

from jobyard import Limit, job
from tests.support import eventually
from tests.tenants.rounds import fill, finish, hand_back, hire, limit, pause


@job("work")
async def work(ctx): ...


async def test_priority_comes_first_then_turns_and_each_tenant_keeps_its_order(sql):
    worker = await hire(sql)
    await fill(sql, ["flood"], 300)
    assert await worker.claim(50) == ["flood"] * 50

    await fill(sql, ["stranger"], 5, job_type="unknown")
    await fill(sql, ["small", None], 10)
    await fill(sql, ["late"], 2, priority=-1)
    await fill(sql, ["urgent", None], 2, priority=5)
    assert Counter(await worker.claim(4)) == {"urgent": 2, None: 2}
    # The flood is not punished, and the others have saved nothing up.
    order, rows = [], []
    for most in (1, 1, 2, 7, 19):
        order += await worker.claim(most)
        rows += worker.rows
    assert set(order) == {"flood", "small", None}
    assert order == order[:3] * 10
    assert await worker.claim(1000) == ["flood"] * 240 + ["late"] * 2
    for tenant in order[:3]:
        numbers = [row["seq"] for row in rows + worker.rows if row["tenant"] == tenant]
        assert numbers == sorted(numbers)
    assert await worker.waits() is None


@pytest.mark.parametrize(
    "weights",
    [(3, 1), (300, 100), (0.003, 0.001), (2.5, 1.5, 1), (4, 0.5, 0.25, *[1] * 17), (0.01,) * 10 + (0.02,) * 10],
)
async def test_weights_set_the_shares_whatever_the_sizes_of_three_workers_claims(sql, weights):
    tenants, chance = {f"t{n}": weight for n, weight in enumerate(weights)}, random.Random(1)
    for tenant, weight in tenants.items():
        await limit(sql, tenant, weight=weight)
        await fill(sql, [tenant], round(600 * weight / sum(weights)) + 20)
    workers, order = {await hire(sql): [] for _ in range(3)}, []
    while len(order) < 600:
        worker = chance.choice(list(workers))
        order += (got := await worker.claim(min(chance.choice((1, 2, 5, 13, 70)), 600 - len(order))))
        workers[worker] += got
    for tenant, weight in tenants.items():
        # Each worker may be one turn, and the fraction of another, off.
        turn = weight / min(weights) if len(weights) < 17 else weight
        assert order.count(tenant) == pytest.approx(600 * weight / sum(weights), abs=3 * (turn + 1))
    assert max(len(list(run)) for own in workers.values() for _, run in groupby(own)) <= 4


async def test_a_newcomer_is_next_even_behind_a_heavy_tenant_and_tenants_with_few_jobs_leave_no_slot_empty(sql):
    worker = await hire(sql)
    await limit(sql, "flood", weight=1_000_000)
    await fill(sql, ["flood"], 500)
    await worker.claim(7)
    await fill(sql, ["new"], 1)
    assert await worker.claim(2) == ["new", "flood"]

    await limit(sql, "flood")
    await fill(sql, [f"t{n}" for n in range(100)], 1)
    await fill(sql, [f"u{n}" for n in range(30)], 3)
    got = Counter(await worker.claim(300))
    assert (got.total(), got["flood"], len(got)) == (300, 110, 131)


async def test_jobs_that_are_handed_back_get_their_turns_again_but_not_before_a_newcomer(sql):
    async def hand_back_all_but(kept):
        await hand_back(sql, worker, worker.rows[kept:])
        worker.turns.go_back(worker.rows[kept]["claim"])

    worker = await hire(sql)
    await limit(sql, "a", weight=3)
    await fill(sql, "a", 30)
    await worker.claim(3)
    await hand_back_all_but(1)
    await fill(sql, "b", 30)
    assert await worker.claim(1) == ["b"]

    await fill(sql, "cd", 30)
    order = await worker.claim(6)
    for kept in (0, 1, 1, 2, 1, 5):
        await hand_back_all_but(kept)
        order = order[kept:] + order[:kept]
        assert await worker.claim(6) == order


async def test_a_tenant_whose_only_jobs_are_before_its_mark_still_has_its_turn(sql):
    worker = await hire(sql)
    await fill(sql, ["a", None], 2)
    await fill(sql, ["flood"], 20)
    await worker.claim(6)
    worker.turns.mark(worker.rows)
    await hand_back(sql, worker, worker.rows)
    assert Counter(await worker.claim(6)) == {"a": 2, None: 2, "flood": 2}


async def test_a_paused_or_full_tenant_is_passed_over_and_its_limits_hold_in_all_queues(yard, sql, advance_clock):
    worker, elsewhere = await hire(sql), await hire(sql, "other")
    await fill(sql, ["paused"], 5, priority=9)
    await fill(sql, ["two at once", "three an hour", "free"], 10)
    await yard.enqueue(work.bind().options(tenant="two at once", queue="other"))
    await pause(sql, ["paused"])
    await limit(sql, "two at once", concurrency=2)
    await limit(sql, "three an hour", rate=3)

    assert await worker.claim(9, free=0) in ([], ["free"]), "A job under a limit is never claimed ahead."
    assert set(await worker.claim(50)) == {"two at once", "three an hour", "free"}
    assert {row["tenant"] for row in worker.rows if row["wakes"]} == {"two at once", "three an hour"}
    running = dict(await sql.fetch("SELECT tenant, count(*) FROM jobyard.jobs WHERE state = 'active' GROUP BY 1"))
    assert running == {"two at once": 2, "three an hour": 3, "free": 10}
    assert (await worker.claim(50), await elsewhere.claim(50), await elsewhere.waits()) == ([], [], None)
    assert 3000 < await worker.waits() <= 3601

    await sql.execute("SELECT jobyard.hand_back_unknown($1, '{}', 1000000)", worker.id)
    assert await elsewhere.waits() == 0
    assert await elsewhere.claim(50) == ["two at once"]
    assert Counter(await worker.claim(50)) == {"two at once": 1, "three an hour": 3, "free": 10}
    await finish(sql)
    await advance_clock(hours=2)
    assert Counter(await worker.claim(50)) == {"two at once": 2, "three an hour": 3}
    assert await sql.fetchval("SELECT max(attempt) FROM jobyard.jobs WHERE state = 'available'") == 0


async def test_the_end_of_a_limited_tenants_job_wakes_the_workers_of_its_other_queues(yard, sql):
    worker, woken = await hire(sql), set()
    await sql.execute("INSERT INTO jobyard.queue (name) VALUES ('other') ON CONFLICT DO NOTHING")
    await limit(sql, "acme", concurrency=1)
    await yard.enqueue_many(work.bind().options(tenant="acme", queue=queue) for queue in ("default", "other"))
    await worker.claim(1)
    await sql.add_listener('"jobyard".wake', lambda *hint: woken.add(hint[-1].partition(" ")[0]))
    await finish(sql)
    await eventually(lambda: "other" in woken)


async def test_two_claims_that_both_saw_room_do_not_both_use_it(sql, connect):
    first, second = await hire(await connect()), await hire(await connect())
    await fill(sql, ["limited", "free"], 10)
    await limit(sql, "limited", concurrency=2)
    async with first.sql.transaction():
        assert Counter(await first.claim(4)) == {"limited": 2, "free": 2}
        racing = asyncio.create_task(second.claim(4))
        await eventually(lambda: sql.fetchval("SELECT true FROM pg_locks WHERE NOT granted"))
    assert (await racing, second.refused) == (["free", "free"], True)


async def test_tenants_that_share_a_key_take_turns_in_its_line(yard, sql):
    worker = await hire(sql)
    keyed = work.bind().options(limit=Limit("api", concurrency=1))
    await limit(sql, "heavy", weight=3)
    await yard.enqueue_many(keyed.options(tenant=tenant) for tenant in ("paused", "flood") for _ in range(50))
    await worker.claim(5)
    await pause(sql, ["paused"])

    await yard.enqueue_many(keyed.options(tenant=tenant) for tenant in ("heavy", None) for _ in range(20))
    assert await worker.claim(5) == []

    order = []
    for _ in range(20):
        await yard.enqueue(keyed.options(tenant="flood"))
        await finish(sql)
        await sql.execute("SELECT jobyard.advance_limits(at_once => true)")
        order += await worker.claim(1) or await worker.claim(1)
    assert Counter(order) == {"heavy": 12, "flood": 4, None: 4}
