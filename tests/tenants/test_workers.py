"""Fairness among real workers, which claim ahead and hand back, and among HTTP workers."""

import asyncio
from collections import Counter

import pytest

from jobyard import job
from tests.support import eventually
from tests.tenants.rounds import fill


async def test_weights_of_3_and_1_give_starts_within_a_tenth_of_that_on_3_workers(yard, sql, start_worker):
    started, workers, at_work, all_at_work = [], [], set(), asyncio.Event()
    for number in range(3):

        async def work(ctx, number=number):
            started.append(ctx.tenant)
            at_work.add(number)
            if len(at_work) == 3:
                all_at_work.set()
            await all_at_work.wait()

        workers.append(await start_worker(job("work")(work)))
    await yard.limit_tenant("heavy", weight=3)
    await fill(sql, ["light", "heavy"], 3000)
    for worker in workers:
        worker.engine.lookout.poll_now()
    await eventually(lambda: len(started) >= 2000)
    tenants = Counter(started[:2000])
    assert tenants["heavy"] / tenants["light"] == pytest.approx(3, rel=0.1)


async def test_the_tenants_behind_a_slow_job_do_not_lose_their_turns_when_they_are_handed_back(sql, start_worker):
    started, passed_over, go_on = [], [], asyncio.Event()

    @job("work")
    async def work(ctx):
        started.append(ctx.tenant)
        if not passed_over and (ready := worker.engine.slots.lanes["default"].ready):
            passed_over.extend((len(started), ready[0].row["tenant"]))
            await go_on.wait()

    worker = await start_worker(work, concurrency=1)
    await fill(sql, [f"t{n}" for n in range(500)], 2)
    worker.engine.lookout.poll_now()
    await eventually(lambda: passed_over)
    await eventually(lambda: sql.fetchval("SELECT count(*) = 1 FROM jobyard.jobs WHERE state = 'active'"))
    go_on.set()
    place, tenant = passed_over
    await eventually(lambda: len(started) > place)
    assert started[place] == tenant


async def test_one_queue_does_not_keep_a_limited_tenants_room_and_groups_keep_their_order(yard, start_worker):
    started = []

    @job("work")
    async def work(ctx, n: int):
        started.append((ctx.queue, ctx.tenant, n))
        await asyncio.sleep(0.02)  # Otherwise a poll would let the second queue in by chance.

    await yard.limit_tenant("acme", concurrency=1)
    await yard.enqueue_many(
        [
            *(work.bind(n).options(tenant="acme", queue=queue) for queue in "ab" for n in range(10)),
            *(work.bind(n).options(tenant=f"t{n % 3}", queue="a", group="shared") for n in range(9)),
        ]
    )
    await start_worker(work, queues=["a", "b"])
    await eventually(lambda: len(started) == 29)
    assert set([queue for queue, tenant, _ in started if tenant == "acme"][:10]) == {"a", "b"}
    assert [n for _, tenant, n in started if tenant != "acme"] == list(range(9))


async def test_http_workers_that_fetch_one_job_at_a_time_go_by_the_weights(yard, sql, api):
    await yard.limit_tenant("heavy", weight=3)
    await fill(sql, ["heavy"], 50)
    for _ in range(4):
        assert (await api.enqueue(tenant=" light "))["tenant"] == "light"
    await api.refused("POST /jobs", {"type": "work", "args": [], "options": {"tenant": "x" * 1025}}, status=400)
    fetched = [(await api.fetch(worker_id=f"w{n}"))[0]["tenant"] for n in range(12)]
    assert Counter(fetched) == {"heavy": 9, "light": 3}
