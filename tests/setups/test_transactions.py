"""Users' transactions that are prepared, or stricter than READ COMMITTED."""

import asyncio
from datetime import timedelta

import asyncpg
import pytest

from jobyard import Retry, Unique, Worker, chain, job
from jobyard.info import Progress
from jobyard.store.channels import Channel, listen
from tests.support import eventually, reaches

each_level = pytest.mark.parametrize("level", ["repeatable_read", "serializable"])


@job("echo")
async def echo(ctx, items: list[int]):
    return items


async def test_a_transaction_that_enqueues_or_completes_can_be_prepared(url, yard, sql, connect):
    @job("pay", retry=Retry(max_attempts=1), group="g")
    async def pay(ctx):
        ctx.follow_up(echo.bind([0]))
        await sql.execute("BEGIN")
        await ctx.complete_in(sql)
        await sql.execute("PREPARE TRANSACTION 'pay'")
        await sql.execute("COMMIT PREPARED 'pay'")

    unique = echo.bind([1]).options(unique=True)
    await yard.enqueue(unique)
    for enqueue in (
        lambda: yard.enqueue_many([pay.bind(), unique, chain(echo.bind([2]), echo.bind([3]))], conn=sql),
        lambda: sql.execute("""SELECT jobyard.enqueue('echo', '{"items": [4]}')"""),
    ):
        await sql.execute("BEGIN")
        await enqueue()
        await sql.execute("PREPARE TRANSACTION 'order'")
        await sql.execute("COMMIT PREPARED 'order'")
    await Worker(url, jobs=[pay, echo]).run(once=True)
    assert [state for (state,) in await sql.fetch("SELECT state FROM jobyard.jobs")] == ["completed"] * 6

    heard = []
    await listen(await connect(), "jobyard", {Channel.WAKE: lambda hint: heard.append(hint.partition(" ")[0])})
    await yard.enqueue(echo.bind([5]).options(queue="own"))
    await eventually(lambda: "own" in heard)


@each_level
async def test_complete_in_succeeds_at_once_after_progress_and_save(yard, sql, start_worker, level):
    @job("pay", retry=Retry(max_attempts=1))
    async def pay(ctx):
        async def shown():
            return (await yard.get(ctx.job_id)).progress

        async with sql.transaction(isolation=level):
            await sql.execute("SELECT 1")
            ctx.progress(0.5, "half")
            await ctx.save("state")
            await eventually(shown)
            await ctx.complete_in(sql)

    await start_worker(pay)
    done = await reaches(yard, await yard.enqueue(pay.bind()), "completed")
    assert done.progress == Progress(0.5, "half")

    async def moved_to_history():
        await yard._pool.value("SELECT jobyard.prune_reports()")
        return not await sql.fetch("SELECT FROM jobyard.attempt_report")

    await eventually(moved_to_history)
    kept = "SELECT progress ->> 'message', (SELECT saved FROM jobyard.any_job) FROM jobyard.jobs"
    assert tuple(await sql.fetchrow(kept)) == ("half", '"state"')


def call(n, on_conflict, key="key", **policy):
    return echo.bind([n]).options(unique=Unique(key, on_conflict=on_conflict, **policy))


@pytest.fixture
def late(yard, sql, level):
    """`await late(request, meanwhile)` enqueues in a transaction whose snapshot is from before `meanwhile`."""

    async def enqueue(request, meanwhile):
        async with sql.transaction(isolation=level):
            await sql.execute("SELECT 1")
            await meanwhile
            return await yard.enqueue(request, conn=sql)

    return enqueue


def drain(url):
    return Worker(url, jobs=[echo]).run(once=True)


@each_level
@pytest.mark.parametrize("policy", ["ignore", "reject", "replace", "append"])
async def test_a_job_that_has_finished_since_the_snapshot_stands_in_for_no_request(url, yard, late, policy):
    first = await yard.enqueue(call(1, policy))
    second = await late(call(2, policy), drain(url))
    await drain(url)
    assert [(await yard.get(sent.id)).result for sent in (first, second)] == [[1], [2]]


@each_level
@pytest.mark.parametrize(("policy", "hours"), [("replace", 3), ("replace_keep_time", 1)])
async def test_a_job_that_has_changed_since_the_snapshot_is_still_replaced(url, yard, late, policy, hours):
    def after(n):
        return call(n, policy).options(delay=timedelta(hours=n))

    first = await yard.enqueue(after(1))
    last = await late(after(3), yard.enqueue(after(2)))
    await drain(url)
    first, last = await yard.get(first.id), await yard.get(last.id)
    assert (first.state, first.reason, last.state, last.args) == ("cancelled", "replaced", "scheduled", {"items": [3]})
    assert round((last.run_at - first.created_at) / timedelta(hours=1)) == hours

    again = await late(after(5), yard.enqueue(after(4)))
    assert await yard.cancel_by_key("key") == [again.id]


@each_level
async def test_items_for_a_job_that_has_changed_since_the_snapshot_get_their_own(url, yard, late):
    first = await yard.enqueue(call(1, "append"))
    second = await late(call(3, "append"), yard.enqueue(call(2, "append")))
    await drain(url)
    assert [(await yard.get(sent.id)).result for sent in (first, second)] == [[1, 2], [3]]


@each_level
async def test_a_producer_is_told_to_retry_where_its_snapshot_cannot_tell_a_duplicate(url, yard, late):
    with pytest.raises(asyncpg.SerializationError):
        await late(call(2, "ignore", "added"), yard.enqueue(call(1, "ignore", "added")))

    first = await yard.enqueue(call(1, "ignore", "changed"))
    with pytest.raises(asyncpg.SerializationError):
        await late(call(2, "ignore", "changed"), yard.reschedule(first.id, delay=timedelta(hours=1)))

    once_a_day = call(1, "ignore", "finished", period=timedelta(days=1))
    await yard.enqueue(once_a_day)
    with pytest.raises(asyncpg.SerializationError):
        await late(once_a_day, drain(url))


@each_level
async def test_a_strict_producer_that_meets_a_running_job_does_not_hold_up_its_outcome(yard, sql, start_worker, level):
    finish = asyncio.Event()

    @job("slow", unique=True)
    async def slow(ctx):
        await finish.wait()

    await start_worker(slow)
    first = await reaches(yard, await yard.enqueue(slow.bind()), "active")
    async with sql.transaction(isolation=level):
        assert (await yard.enqueue(slow.bind(), conn=sql)).duplicate
        finish.set()
        await reaches(yard, first, "completed")
