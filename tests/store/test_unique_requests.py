"""A request that meets a waiting job is served after its commit, and on its own terms."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from jobyard import Limit, Retry, Snooze, Unique, Worker, job
from jobyard.store.channels import Channel, listen
from tests.support import eventually, reaches

HOUR = timedelta(hours=1)


@job("gather", unique=Unique(on_conflict="append"))
async def gather(ctx, events: list[str]):
    return events


@job("refresh", unique=True)
async def refresh(ctx, n: int = 0):
    pass


@pytest.mark.parametrize("options", [{}, {"group": "g"}, {"limit": Limit("k", concurrency=1)}, {"delay": HOUR}])
async def test_a_waiting_duplicate_starts_only_after_the_requests_commit(url, yard, sql, advance_clock, options):
    first = await yard.enqueue(refresh.bind().options(**options))
    async with sql.transaction():
        assert (await yard.enqueue(refresh.bind().options(**options), conn=sql)).id == first.id
        bystander = await yard.enqueue(refresh.bind(1).options(limit=Limit("k", concurrency=1)))
        if "delay" in options:
            await advance_clock(hours=2)
        await Worker(url, jobs=[refresh]).run(once=True)
        assert [(await yard.get(sent.id)).attempt for sent in (first, bystander)] == [0, 1]
    await Worker(url, jobs=[refresh]).run(once=True)
    assert (await yard.get(first.id)).state == "completed"


async def test_a_held_job_at_the_head_of_a_limits_line_does_not_hold_up_the_rest(yard, sql, start_worker):
    head, behind = (refresh.bind(n).options(limit=Limit("k", concurrency=1)) for n in (1, 2))
    sent = await yard.enqueue_many([head, behind])
    await sql.execute("UPDATE jobyard.live_job SET state = 'pending', waits_for = 'limit'")
    await sql.execute("SELECT jobyard.wake_limits('{k}')")
    async with sql.transaction():
        await yard.enqueue(head, conn=sql)
        await start_worker(refresh)
        await reaches(yard, sent[1], "completed")
    await reaches(yard, sent[0], "completed")


@pytest.mark.parametrize("on_conflict", ["ignore", "append", "replace"])
async def test_the_commit_that_frees_a_job_tells_the_workers_that_skipped_it(yard, sql, connect, on_conflict):
    call, heard = gather.bind(["a"]).options(unique=Unique(on_conflict=on_conflict)), []
    await yard.enqueue(call)
    await listen(await connect(), "jobyard", {Channel.WAKE: lambda hint: heard.append(hint.partition(" ")[0])})
    async with sql.transaction():
        await yard.enqueue(call, conn=sql)
    await eventually(lambda: heard == ["default"])


async def test_a_duplicate_that_waited_for_a_job_which_was_then_cancelled_makes_a_new_one(yard, sql, connect):
    first, operator = await yard.enqueue(refresh.bind()), await connect()
    async with operator.transaction():
        await operator.execute("SELECT jobyard.cancel_jobs($1)", [first.id])
        racing = asyncio.create_task(yard.enqueue(refresh.bind()))
        await eventually(lambda: racing.done() or sql.fetchval("SELECT count(*) FROM pg_locks WHERE NOT granted"))
    assert (await racing).outcome == "inserted"


async def test_producers_leave_an_overdue_job_to_the_workers_at_the_start_of_each_second(yard, sql):
    call = refresh.bind().options(run_at=datetime.now(UTC) - HOUR)
    await yard.enqueue_many([call, call], conn=sql)
    second = await sql.fetchval("SELECT date_trunc('second', clock_timestamp()) + interval '1 second'")
    await sql.execute("SELECT pg_sleep_until($1)", second)
    assert (await yard.enqueue(call, conn=sql)).duplicate
    assert await sql.fetchval("SELECT clock_timestamp()") - second > timedelta(milliseconds=45)


async def test_a_job_lasts_as_long_as_the_longest_request_that_it_stands_in_for(yard):
    now, expiries = datetime.now(UTC), []
    for hours in (2, 1, 3, None, 1):
        sent = await yard.enqueue(refresh.bind().options(**{"expires_at": now + hours * HOUR} if hours else {}))
        expiries.append((await yard.get(sent.id)).expires_at)
    assert expiries == [now + 2 * HOUR, now + 2 * HOUR, now + 3 * HOUR, None, None]


async def test_a_throttle_keeps_no_time_that_is_past_the_requests_expiry(yard):
    throttled = refresh.bind().options(unique=Unique(on_conflict="replace_keep_time"))
    first = await yard.enqueue(throttled.options(delay=2 * HOUR))
    await yard.enqueue(throttled.options(expires_at=datetime.now(UTC) + HOUR))
    assert (await yard.get(first.id)).state == "available"


async def test_items_join_only_a_job_that_treats_them_as_they_ask(yard):
    later = datetime.now(UTC) + 3 * HOUR
    steering = [
        {"expires_at": later},
        {"run_at": later},
        {"delay": HOUR},
        {"queue": "other"},
        {"priority": 1},
        {"group": "g"},
        {"flags": ["gpu"]},
        {"limit": Limit("k", rate=1)},
        {"timeout": HOUR},
        {"retry": Retry(max_attempts=1)},
        {"restart_after_crash": False},
    ]
    apart = [pair for options in steering for pair in (({}, options), (options, {}))]
    apart += [({"run_at": later}, {"run_at": later + HOUR}), ({"delay": HOUR}, {"delay": 2 * HOUR})]
    together = [(options, options) for options in steering]
    together += [({"meta": {"request": 1}}, {"meta": {"request": 2}}), ({}, {"run_at": later - 9 * HOUR})]
    joined = []
    for number, pair in enumerate(apart + together):
        call = gather.bind(["item"]).options(unique=Unique(str(number), on_conflict="append"))
        if [(await yard.enqueue(call.options(**options))).outcome for options in pair] == ["inserted", "appended"]:
            joined.append(pair)
    assert joined == together


async def test_items_do_not_join_a_job_that_has_saved_how_far_it_got(yard, start_worker):
    @job("pages", unique=Unique(on_conflict="append"))
    async def pages(ctx, numbers: list[int]):
        await ctx.save("all sent")
        raise Snooze(HOUR)

    await start_worker(pages)
    await reaches(yard, await yard.enqueue(pages.bind([1])), "scheduled")
    assert (await yard.enqueue(pages.bind([2]).options(delay=HOUR))).outcome == "inserted"


@pytest.mark.parametrize(
    ("default", "other"), [(0, False), (True, 1), (1.0, True), ([1, True], [True, 1]), ({"a": [0]}, {"a": [False]})]
)
async def test_a_boolean_is_not_the_number_that_is_the_default(yard, default, other):
    @job("mixed", unique=True)
    async def mixed(ctx, value: object = default): ...

    sent = await yard.enqueue_many([mixed.bind(), mixed.bind(other), mixed.bind(default), mixed.bind(other)])
    assert [each.id for each in sent[2:]] == [sent[0].id, sent[1].id]
    assert [repr((await yard.get(each.id)).args["value"]) for each in sent[:2]] == [repr(default), repr(other)]
