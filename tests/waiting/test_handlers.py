"""Checkpoints, sleeps, messages and joins, as handlers use them."""

import asyncio
import os
import threading
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from jobyard import Discard, JobFailed, Retry, Secret, Worker, job, parallel
from jobyard.store import checkpoints as store
from jobyard.telemetry import tracing
from jobyard.worker.checkpoints import replay, suspension
from tests.support import eventually, reaches, seconds
from tests.waiting import in_child
from tests.waiting.helpers import HOUR, checkpoints, result, waits_for

ONCE = Retry(max_attempts=1)


@dataclass
class Charge:
    id: str
    amount: Decimal
    token: Secret[str]


class Declined(Exception):
    def __init__(self, *, code):
        super().__init__(f"declined: {code}")
        self.code = code


@pytest.fixture
def shop():
    """The order of the docs. `done` lists its effects, and the names in `failing` raise."""

    class Shop:
        done, failing, charges = [], set(), []

        @staticmethod
        def effect(name):
            Shop.done.append(name)
            if name in Shop.failing:
                raise Declined(code=name)

    async def charge(key) -> Charge:
        Shop.effect("charge")
        return {"id": key, "amount": "9.90", "token": "plain-looking-words"}

    @job("ship", retry=ONCE)
    async def ship(ctx, parcel: int):
        Shop.effect(f"ship {parcel}")
        return parcel

    @job("fulfil", retry=ONCE, timeout=seconds(20), group="orders")
    async def fulfil(ctx):
        Shop.charges.append(await ctx.run("charge", charge, ctx.idempotency_key("charge")))
        try:
            parcels = await ctx.receive("approval", timeout=72 * HOUR, type=tuple[int, ...])
            await ctx.sleep("cool-off", HOUR)
            return await ctx.join("parcels", parallel(map(ship.bind, parcels)))
        except (TimeoutError, JobFailed):
            if "handler" in Shop.failing:
                raise Discard(f"with {Shop.charges[-1].token}") from None
            await ctx.run("refund", Shop.effect, "refund")
            return "refunded"

    Shop.ship, Shop.fulfil = ship, fulfil
    return Shop


async def test_a_job_waits_with_no_slot_or_attempt_and_keeps_its_turn(yard, sql, start_worker, advance_clock, shop):
    sent, behind = await yard.enqueue_many([shop.fulfil.bind(), shop.ship.bind(9).options(group="orders")])
    await start_worker(shop.fulfil, shop.ship, concurrency=1)
    await waits_for(sql, sent, "message")
    await yard.send(sent.id, "approval", [1, 2])
    await waits_for(sql, sent, "sleep")
    await advance_clock(hours=1)
    await reaches(yard, behind, "completed")

    done = await yard.get(sent.id)
    assert (done.result, done.attempt, [each.outcome for each in done.attempts]) == ([1, 2], 1, ["waited", "completed"])
    assert shop.done == ["charge", "ship 1", "ship 2", "ship 9"]
    assert shop.charges == [Charge(shop.charges[0].id, Decimal("9.90"), "plain-looking-words")] * 4
    assert await checkpoints(sql, sent) == [(n, "completed") for n in ("charge", "approval", "cool-off", "parcels")]
    assert await sql.fetchval("SELECT secrets FROM jobyard.checkpoint WHERE name = 'charge'") == '[["token"]]'


async def test_a_retry_waits_again_until_a_refund_has_begun(yard, sql, start_worker, advance_clock, shop):
    shop.failing = {"handler", "refund"}
    sent = await yard.enqueue(shop.fulfil.bind())
    await start_worker(shop.fulfil, shop.ship)
    await waits_for(sql, sent, "message")
    await advance_clock(days=3)
    assert "plain-looking" not in (await reaches(yard, sent, "discarded")).errors[-1].message

    shop.failing = {"refund"}
    await yard.retry(sent.id)
    await waits_for(sql, sent, "message")
    await advance_clock(days=3)
    await reaches(yard, sent, "discarded")  # The refund may have been made, though it was not kept.

    shop.failing = set()
    await sql.execute("INSERT INTO jobyard.message VALUES ($1, DEFAULT, now(), 'approval', NULL, NULL, '[1]')", sent.id)
    await yard.retry(sent.id)
    assert await result(yard, sent) == "refunded"
    assert shop.done == ["charge", "refund", "refund"]


async def test_a_retry_tries_a_failed_join_again(yard, sql, start_worker, advance_clock, shop):
    shop.failing = {"handler", "ship 2"}
    sent = await yard.enqueue(shop.fulfil.bind())
    await yard.send(sent.id, "approval", [1, 2])
    await start_worker(shop.fulfil, shop.ship, concurrency=1)
    await waits_for(sql, sent, "sleep")
    await advance_clock(hours=1)
    await reaches(yard, sent, "discarded")
    shop.failing = set()
    await yard.retry(sent.id)
    assert await result(yard, sent) == [1, 2]
    assert shop.done == ["charge", "ship 1", "ship 2", "ship 2"]


async def test_an_error_replays_once_it_was_acted_on_but_not_for_a_branch_beside_it(yard, sql, start_worker, shop):
    shop.failing, failed = {"ship", "left"}, asyncio.Event()

    @job("order", retry=Retry(max_attempts=2, initial=seconds(0)))
    async def order(ctx):
        async def left():
            try:
                await ctx.run("left", shop.effect, "left")
            finally:
                shop.failing.clear()
                failed.set()

        async def right():
            await failed.wait()
            await ctx.run("right", shop.effect, "right")

        async def refund_after(shipping):
            await asyncio.wait([shipping])
            await ctx.run("refund", shop.effect, "refund")

        shipping = asyncio.create_task(ctx.run("ship", shop.effect, "ship"))
        _, error = await asyncio.gather(refund_after(shipping), shipping, return_exceptions=True)
        for each in await asyncio.gather(left(), right(), return_exceptions=True):
            if each:
                raise each
        return type(error) is Declined and error.code, str(error)

    sent = await yard.enqueue(order.bind())
    await start_worker(order)
    assert await result(yard, sent) == ["ship", "declined: ship"]
    assert shop.done == ["ship", "refund", "left", "right", "left"]


async def test_a_refund_that_fails_in_a_task_group_is_tried_again(yard, start_worker, shop):
    shop.failing = {"refund"}

    async def refund():
        try:
            shop.effect("refund")
        finally:
            shop.failing.clear()

    @job("order", retry=Retry(max_attempts=2, initial=seconds(0)))
    async def order(ctx):
        try:
            await ctx.receive("approval", timeout=seconds(0))
        except TimeoutError:
            async with asyncio.TaskGroup() as group:
                group.create_task(ctx.run("refund", refund))
                group.create_task(ctx.run("mail", dict))

    sent = await yard.enqueue(order.bind())
    await start_worker(order)
    await reaches(yard, sent, "completed")
    assert shop.done == ["refund", "refund"]


@pytest.mark.both_loops
async def test_branches_go_as_far_as_they_can_before_the_job_is_suspended(yard, sql, start_worker, monkeypatch):
    monkeypatch.setattr(suspension, "PATIENCE", 3600)
    done, left = [], []

    async def slow(name):
        await asyncio.sleep(0.03)
        done.append(name)

    @job("branches")
    async def branches(ctx, way: str):
        async def branch():
            await ctx.run("first", slow, f"{way} first")
            await asyncio.sleep(0.03)
            await ctx.run("second", slow, f"{way} second")
            await ctx.sleep("passed", datetime.now(UTC) - HOUR)
            return await ctx.receive("b")

        try:
            if way == "gather":
                return await asyncio.gather(ctx.receive("a"), branch(), return_exceptions=True)
            if way == "group":
                async with asyncio.TaskGroup() as group:
                    tasks = [group.create_task(ctx.receive("a")), group.create_task(branch())]
            else:
                await asyncio.wait(tasks := [asyncio.create_task(ctx.receive("a")), asyncio.create_task(branch())])
            return [task.result() for task in tasks]
        except BaseException:
            await ctx.run("refund", done.append, "refund")
            return "swallowed"

    @asynccontextmanager
    async def deps(ctx):
        try:
            yield
        except BaseException as error:
            left.append(isinstance(error, Exception))
            raise

    ways = ("gather", "group", "wait")
    jobs = await yard.enqueue_many(map(branches.bind, ways))
    await start_worker(branches, deps=deps)
    for sent in jobs:
        await waits_for(sql, sent, "message")
    assert left == [False] * 3
    assert sorted(done) == [f"{way} {name}" for way in ways for name in ("first", "second")]
    for sent in jobs:
        await yard.send(sent.id, "b", 2)
        await yard.send(sent.id, "a", 1)
    assert [await result(yard, sent) for sent in jobs] == [[1, 2]] * 3
    assert len(done) == 6


async def test_a_branch_that_is_stuck_outside_checkpoints_does_not_keep_the_slot(
    yard, sql, start_worker, monkeypatch, caplog
):
    monkeypatch.setattr(suspension, "PATIENCE", 0.05)

    @job("stuck")
    async def stuck(ctx):
        await asyncio.gather(ctx.sleep("nap", HOUR), asyncio.Event().wait())

    sent = await yard.enqueue(stuck.bind())
    await start_worker(stuck)
    await waits_for(sql, sent, "sleep")
    assert "The branch Event.wait reached no checkpoint" in caplog.text
    await yard.cancel(sent.id)
    await reaches(yard, sent, "cancelled")


async def test_a_function_under_way_is_kept_when_its_handler_fails_or_is_cancelled(yard, sql, start_worker):
    began, go = threading.Event(), threading.Event()

    @job("fails", retry=ONCE)
    async def fails(ctx):
        await asyncio.gather(ctx.run("slow", asyncio.sleep, 0.05), ctx.run("bad", lambda: 1 / 0))

    @job("blocks")
    async def blocks(ctx):
        ctx.on_cancel(go.set)
        try:
            await ctx.run("charge", lambda: began.set() or go.wait())
        finally:
            await ctx.run("refund", dict)

    failing, blocking = await yard.enqueue_many([fails.bind(), blocks.bind()])
    await start_worker(fails, blocks)
    await eventually(began.is_set)
    await yard.cancel(blocking.id)
    await reaches(yard, failing, "discarded")
    await reaches(yard, blocking, "cancelled")
    assert await checkpoints(sql, failing) == [("slow", "completed")]
    assert await checkpoints(sql, blocking) == [("charge", "completed")]


async def test_sync_and_child_handlers_wait_too(yard, sql, url, start_worker):
    @job("sync")
    def sync(ctx):
        own = ctx.wait(ctx.run("thread", threading.get_ident)) == threading.get_ident()
        ctx.wait(ctx.run("own", lambda: own))
        try:
            return [ctx.wait(ctx.run("kept", lambda: own)), ctx.wait(ctx.receive("go"))]
        except Exception:
            return "swallowed"

    await sql.execute("CREATE TABLE stock (n integer)")
    jobs = await yard.enqueue_many([sync.bind(), in_child.sync_child.bind(url), in_child.async_child.bind()])
    await start_worker(sync, in_child.sync_child, in_child.async_child, in_child.double, concurrency=1)
    for sent in jobs:
        await waits_for(sql, sent, "message")
        await yard.send(sent.id, "go", 21)
    in_thread, (*in_process, pid), side_by_side = [await result(yard, sent) for sent in jobs]
    assert (in_thread, in_process, side_by_side) == ([True, 21], [7, 21, 42], [1, 21])
    assert pid != os.getpid()
    assert await sql.fetchval("SELECT count(*) FROM stock") == 1


async def test_a_handler_that_forgets_to_wait_does_not_complete(yard, start_worker):
    @job("careless")
    def careless(ctx):
        ctx.wait(ctx.run("charge", dict))
        return "shipped" if ctx.receive("approval") else "refunded"

    @job("hasty")
    async def hasty(ctx):
        return "shipped" if ctx.receive("approval") else "refunded"

    @job("racing")
    async def racing(ctx):
        asyncio.create_task(ctx.receive("approval")).cancel()

    sent, unawaited, raced = await yard.enqueue_many([careless.bind(), hasty.bind(), racing.bind()])
    await start_worker(careless, hasty, racing)
    await reaches(yard, raced, "completed")
    assert "Write await ctx.receive(...)" in (await reaches(yard, unawaited, "discarded")).errors[0].message
    [error] = (await reaches(yard, sent, "discarded")).errors
    assert error.type == "WorkNotRun"
    assert "write ctx.wait(ctx.receive(...))" in error.message


async def test_a_checkpoint_commits_or_rolls_back_with_the_handlers_writes(yard, sql, connect, start_worker):
    await sql.execute("CREATE TABLE stock (attempt integer)")
    conn = await connect()

    @job("reserve", retry=Retry(max_attempts=3, initial=seconds(0)))
    async def reserve(ctx):
        async with conn.transaction(isolation="repeatable_read"):
            await ctx.run_in(conn, "take", conn.execute, "INSERT INTO stock VALUES ($1)", ctx.attempt)
            assert ctx.attempt > 1
        assert ctx.attempt > 2

    sent = await yard.enqueue(reserve.bind())
    await start_worker(reserve)
    await reaches(yard, sent, "completed")
    assert await sql.fetchval("SELECT array_agg(attempt) FROM stock") == [2]


async def test_mistakes_get_clear_errors_and_what_was_kept_stays(yard, sql, connect, start_worker, monkeypatch):
    monkeypatch.setattr(replay, "MOST_CHECKPOINTS", 3)
    conn = await connect()

    def wrong() -> int:
        return "seven"

    async def many(ctx):
        for number in range(3):
            await ctx.sleep(f"nap {number}", timedelta(0))

    async def too_large(ctx):
        try:
            await ctx.run("large", lambda: "x" * 2**21)
        except Exception:
            await ctx.run("refund", dict)

    mistakes = {
        "is used twice": lambda ctx: ctx.run("first", dict),
        "needs a function, not a int": lambda ctx: ctx.run("called", 7),
        "must be a timedelta": lambda ctx: ctx.sleep("nap", 5),
        "A checkpoint cannot be used in the function": lambda ctx: ctx.run("outer", ctx.receive, "inner"),
        "follow_up cannot be used in the function": lambda ctx: ctx.run("outer", ctx.follow_up, errs.bind("")),
        "not of the annotated type": lambda ctx: ctx.run("typed", wrong),
        "needs a transaction": lambda ctx: ctx.run_in(conn, "alone", dict),
        "takes a call or a workflow": lambda ctx: ctx.join("uncalled", errs),
        "limit of 1 MiB": too_large,
        "limit of 3 checkpoints": many,
    }

    @job("errs")
    async def errs(ctx, mistake: str):
        await ctx.run("first", dict)
        await mistakes[mistake](ctx)

    jobs = await yard.enqueue_many(
        errs.bind(each).options(retry=Retry(initial=HOUR, max_delay=HOUR)) for each in mistakes
    )
    await start_worker(errs)
    for mistake, sent in zip(mistakes, jobs, strict=True):
        failed = await reaches(yard, sent, "discarded" if "limit" in mistake else "retryable")
        assert mistake in failed.errors[0].message
        assert (await checkpoints(sql, sent))[0] == ("first", "completed")
    assert await checkpoints(sql, jobs[-2]) == [("first", "completed")]


async def test_checkpoints_go_in_batches_and_short_sleeps_do_not_replay_each_time(yard, url, monkeypatch):
    reads, writes, read, write = [], [], store.read, store.write

    async def counted_read(pool, job_id):
        reads.append(job_id)
        return await read(pool, job_id)

    async def counted_write(pool, worker_id, claims, entries):
        writes.append(len(entries))
        return await write(pool, worker_id, claims, entries)

    async def nothing() -> None: ...

    @job("three")
    async def three(ctx):
        for name in "abc":
            await ctx.run(name, nothing)

    @job("naps")
    async def naps(ctx):
        await asyncio.gather(*(ctx.run(f"step {n}", nothing) for n in range(1000)))
        for number in range(10):
            await ctx.sleep(f"nap {number}", seconds(0.002))

    monkeypatch.setattr(store, "read", counted_read)
    monkeypatch.setattr(store, "write", counted_write)
    await yard.enqueue_many(three.bind() for _ in range(200))
    await Worker(url, jobs=[three], concurrency=100).run(once=True)
    assert (reads, sum(writes)) == ([], 600)
    assert len(writes) < 60

    sent = await yard.enqueue(naps.bind())
    while (await yard.get(sent.id)).state != "completed":
        await Worker(url, jobs=[naps]).run(once=True)
    assert len(reads) == 1


async def test_each_checkpoint_is_one_span_however_often_it_is_replayed(yard, sql, start_worker, monkeypatch):
    provider, spans = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    monkeypatch.setattr(tracing, "current_tracer", lambda: provider.get_tracer("test"))

    @job("traced")
    async def traced(ctx):
        await ctx.run("mail-4711", dict)
        await ctx.join("twice", in_child.double.bind(1))
        await ctx.receive("go")

    sent = await yard.enqueue(traced.bind())
    await start_worker(traced, in_child.double)
    await waits_for(sql, sent, "message")
    await yard.send(sent.id, "go")
    await reaches(yard, sent, "completed")
    finished = spans.get_finished_spans()
    own = [span for span in finished if "jobyard.checkpoint.name" in span.attributes]
    assert [span.name for span in own] == ["run mail-#", "join twice", "receive go"]
    assert {span.parent.span_id for span in own} <= {s.context.span_id for s in finished if s.name == "process default"}


async def test_a_worker_that_has_lost_the_job_keeps_nothing_and_begins_nothing(yard, sql, start_worker):
    done, attempts = [], []
    take_back = "SELECT jobyard.take_back_jobs(worker_id) FROM jobyard.live_job"

    async def charge() -> int:
        if len(attempts) == 1:
            await sql.execute(take_back)
        return len(attempts)

    @job("order")
    async def order(ctx):
        attempts.append(ctx.attempt)
        try:
            return await ctx.run("charge", charge)
        except Exception:
            await ctx.run("refund", done.append, "refund")

    sent = await yard.enqueue(order.bind())
    await start_worker(order, concurrency=1)
    assert (await result(yard, sent), done) == (2, [])


async def test_a_checkpoint_that_the_database_refuses_fails_only_its_own_job(yard, sql, start_worker):
    await sql.execute("ALTER TABLE jobyard.checkpoint ADD CHECK (name <> 'refused')")

    @job("keeps", retry=ONCE)
    async def keeps(ctx, name: str):
        await ctx.run(name, asyncio.sleep, 0)

    first, refused, last = await yard.enqueue_many(map(keeps.bind, ("a", "refused", "b")))
    await start_worker(keeps)
    assert (await reaches(yard, refused, "discarded")).errors[0].type == "DatabaseError"
    assert [(await yard.get(sent.id)).state for sent in (first, last)] == ["completed"] * 2


async def test_a_result_is_kept_though_its_task_is_cancelled_while_it_is_written(yard, start_worker):
    async def charge() -> int:
        asyncio.current_task().cancel()  # It lands at the next await, which is the write.
        return 7

    @job("impatient")
    async def impatient(ctx):
        await asyncio.wait([asyncio.create_task(ctx.run("charge", charge))])

    sent = await yard.enqueue(impatient.bind())
    await start_worker(impatient)
    await reaches(yard, sent, "completed")
    assert [(each.name, each.value) for each in await yard.checkpoints(sent.id)] == [("charge", 7)]
