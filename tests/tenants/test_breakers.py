"""A key's circuit breaker."""

import asyncio

import httpx

from jobyard import Limit, Retry, job
from tests.support import eventually, seconds
from tests.support.receiver import Receiver
from tests.tenants.keys import deliver, stage

__all__ = ["stage"]

HOOK = deliver.bind().options(limit=Limit("hook", break_after=3))
AT_ONCE = Retry(max_attempts=50, initial=seconds(0))


async def opened(yard, stage, jobs=10):
    await yard.enqueue_many([HOOK] * jobs)
    await stage.settle(*await stage.claim(3))
    assert await stage.breaker() == (3, True)


async def test_it_opens_at_its_threshold_probes_at_growing_intervals_and_closes_on_a_success(yard, stage, sql):
    await yard.enqueue_many([HOOK] * 10)
    for step, expected in [("fail", (1, False)), ("fail", (2, False)), ("succeed", None), ("fail", (1, False))]:
        [claim] = await stage.claim(1)
        await (stage.settle if step == "fail" else stage.complete)(claim)
        await stage.look()
        assert await stage.breaker() == expected
    await stage.settle(*await stage.claim(2))
    assert await sql.fetchval("SELECT last_error FROM jobyard.breaker") == "HTTPError: 503"

    await yard.enqueue(deliver.bind().options(limit=Limit("other", break_after=3)))
    assert len(await stage.claim()) == 1
    for interval in (1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300):
        await stage.wait(interval - 0.1)
        assert await stage.claim() == []
        await stage.wait(0.1)
        [probe] = await stage.claim()
        await stage.wait(1000)
        assert await stage.claim() == []
        await stage.settle(probe)
    attempts = "SELECT sum(attempt) FROM jobyard.live_job WHERE limit_key = 'hook'"
    assert await sql.fetchval(attempts) == 5 + 11

    await stage.wait(300)
    await stage.complete(*await stage.claim())
    assert (len(await stage.claim()), await stage.breaker()) == (8, None)
    assert await stage.trail() == ["key.break", "key.recover"]


async def test_a_probe_that_gives_no_answer_is_followed_by_another_in_its_time(yard, stage, sql):
    await opened(yard, stage)
    endings = [
        lambda probe: stage.settle(probe, outcome="snoozed", delay=0),
        lambda probe: stage.settle(probe, outcome="unstarted"),
        lambda probe: stage.settle(probe, reason="discarded"),
        lambda probe: sql.execute("SELECT jobyard.take_back_jobs(1)"),
        lambda probe: sql.execute("DELETE FROM jobyard.live_job WHERE claim = $1", probe),
    ]
    for end in endings:
        await stage.wait(300)
        [probe] = await stage.claim()
        await end(probe)
        assert (await stage.claim(), await stage.breaker()) == ([], (3, True))
    await stage.wait(300)
    assert len(await stage.claim()) == 1


async def test_attempts_that_were_under_way_neither_close_it_nor_put_its_probe_off(yard, stage):
    await yard.enqueue_many([HOOK] * 10)
    *first, succeeds, fails = await stage.claim(5)
    await stage.settle(*first)
    await stage.wait(5)
    await stage.complete(succeeds, duration=5)
    await stage.settle(fails, duration=5)
    assert (len(await stage.claim()), await stage.breaker()) == (1, (4, True))


async def test_failures_count_in_the_order_in_which_attempts_ended_and_not_as_they_were_written(yard, stage):
    await yard.enqueue_many([HOOK] * 6)
    success, *early, late = await stage.claim()
    await stage.wait(1)
    await stage.complete(success, duration=0.5)
    await stage.look()
    await stage.settle(*early, duration=0.4)
    await stage.settle(late, duration=0.6)
    assert await stage.breaker() == (1, False)


async def test_a_handlers_own_transaction_closes_it_and_holds_up_no_failure(yard, stage, connect):
    await yard.enqueue_many([HOOK] * 10)
    *first, slow = await stage.claim(4)
    await stage.settle(*first)
    await stage.wait(1)
    [probe] = await stage.claim()
    own = await connect()
    async with own.transaction(isolation="repeatable_read"):
        await own.execute("SELECT FROM jobyard.breaker")
        await stage.settle(slow)
        await stage.complete(probe, conn=own)
        assert (await stage.claim(), await stage.breaker()) == ([], (4, True))
    assert (len(await stage.claim()), await stage.breaker()) == (9, None)


async def test_a_job_that_waits_is_a_success_only_if_it_has_just_done_some_work(yard, sql, start_worker, advance_clock):
    working = False

    def call():
        if not working:
            raise ConnectionError

    @job("order", retry=AT_ONCE, limit=Limit("hook", break_after=1))
    async def order(ctx, calls: bool):
        if calls:
            await ctx.run("call", call)
        await ctx.receive("approval")

    async def waits(sent):
        await advance_clock(minutes=5)
        return await sql.fetchval("SELECT waits_for = 'message' FROM jobyard.live_job WHERE id = $1", sent.id)

    async def is_closed():
        return not await sql.fetch("SELECT FROM jobyard.breaker")

    calling = await yard.enqueue(order.bind(True))
    await start_worker(order)
    await eventually(lambda: sql.fetchval("SELECT opened_at FROM jobyard.breaker"))
    idle = await yard.enqueue(order.bind(False).options(priority=1))
    await eventually(lambda: waits(idle))
    await sql.execute("SELECT jobyard.advance_limits()")
    assert await sql.fetchval("SELECT count(*) FROM jobyard.audit WHERE action = 'key.recover'") == 0
    working = True
    await eventually(lambda: waits(calling))
    await eventually(is_closed)


async def test_an_operators_figures_and_the_breaker_leave_each_other_alone(yard, stage):
    await yard.enqueue_many([deliver.bind().options(limit=Limit("hook", concurrency=2))] * 10)
    await stage.settle(*await stage.claim())
    assert await stage.breaker() is None
    await yard.limit_key("hook", break_after=2)
    await stage.settle(*await stage.claim())
    assert await stage.breaker() == (2, True)

    await stage.wait(1)
    [probe] = await stage.claim()
    await yard.pause_key("hook")
    await stage.complete(probe)
    assert (await stage.claim(), await stage.breaker()) == ([], None)
    await yard.resume_key("hook")
    assert len(await stage.claim()) == 2

    await yard.limit_key("carried", concurrency=5)
    await yard.enqueue_many([deliver.bind().options(limit=Limit("carried", break_after=1))] * 9)
    await stage.settle(*await stage.claim())
    assert (await stage.claim(), await stage.breaker()) == ([], (5, True))
    await yard.resume_key("carried")
    assert (len(await stage.claim()), await stage.breaker()) == (5, None)


async def test_one_that_keeps_opening_does_not_flood_the_trail_and_one_with_no_jobs_is_forgotten(yard, stage, sql):
    await opened(yard, stage)
    for _ in range(3):
        await stage.wait(1)
        await stage.complete(*await stage.claim())
        await stage.settle(*await stage.claim(3))
    assert (await stage.breaker(), await stage.trail()) == ((3, True), ["key.break", "key.recover"])
    await stage.wait(60)
    await stage.settle(*await stage.claim())
    assert await stage.trail() == ["key.break", "key.recover", "key.break"]

    await stage.wait(3601)
    await sql.execute("SELECT jobyard.roll_up_stats()")
    assert await stage.breaker() == (4, True)
    await sql.execute("DELETE FROM jobyard.live_job; SELECT jobyard.roll_up_stats()")
    await stage.look()
    assert (await stage.breaker(), (await stage.trail())[-1]) == (None, "key.recover")
    assert await sql.fetchval("SELECT count(*) FROM jobyard.limit_wakeup") == 0


async def test_a_failing_endpoint_gets_only_the_threshold_the_jobs_in_flight_and_probes(
    yard, sql, start_worker, advance_clock
):
    async def probes():
        return await sql.fetchval("SELECT probes FROM jobyard.breaker")

    async def done():
        await advance_clock(minutes=5)
        return not await sql.fetch("SELECT FROM jobyard.live_job")

    async with httpx.AsyncClient(trust_env=False) as http:

        @job("post", retry=AT_ONCE, limit=Limit("hook", break_after=5))
        async def post(ctx, url: str, number: int):
            (await http.post(url, json=number)).raise_for_status()

        with Receiver() as endpoint:
            endpoint.status = 503
            for _ in range(2):
                await start_worker(post, concurrency=2)
            await yard.enqueue_many(post.bind(endpoint.url, number) for number in range(40))
            await eventually(probes)
            assert 5 <= len(endpoint.requests) <= 4 + 2 * 2 + await probes()
            endpoint.status = 200
            await eventually(done)
            assert sorted(endpoint.received) == list(range(40))


async def test_a_worker_that_is_slow_to_write_failures_starts_no_more_meanwhile(yard, sql, start_worker):
    started = []

    @job("fails", retry=AT_ONCE, limit=Limit("hook", break_after=2))
    async def fails(ctx):
        started.append(ctx.job_id)
        raise ConnectionError

    await sql.execute(
        "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.1); RETURN NULL; END';"
        "CREATE TRIGGER slow BEFORE INSERT ON jobyard.tally EXECUTE FUNCTION slow()"
    )
    await yard.enqueue_many([fails.bind()] * 100)
    await start_worker(fails, concurrency=3)
    await eventually(lambda: sql.fetchval("SELECT opened_at FROM jobyard.breaker"))
    assert len(started) <= 1 + 3 + await sql.fetchval("SELECT probes FROM jobyard.breaker")


async def test_a_busy_key_whose_jobs_mostly_succeed_stays_closed(yard, sql, start_worker):
    @job("mixed", retry=AT_ONCE, limit=Limit("hook", break_after=8))
    async def mixed(ctx, number: int):
        await asyncio.sleep(number % 7 / 1000)
        if number % 5 == 0 and ctx.attempt == 1:
            raise ConnectionError

    async def done():
        return not await sql.fetch("SELECT FROM jobyard.live_job LIMIT 1")

    await yard.enqueue_many(mixed.bind(number) for number in range(1000))
    await start_worker(mixed, concurrency=200)
    await eventually(done)
    assert await sql.fetch("SELECT action FROM jobyard.audit") == []
