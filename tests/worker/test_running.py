"""Jobs run, with their arguments, in the right order and within their limits."""

import asyncio
import contextvars
import functools
import threading
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from jobyard import Client, Retry, job, migrate
from tests.support import eventually, reaches, seconds

pytestmark = pytest.mark.both_loops


@job("add")
async def add(ctx, a: int, b: int = 1):
    return {"sum": a + b, "id": str(ctx.job_id), "attempt": ctx.attempt, "meta": ctx.meta, "queue": ctx.queue}


async def test_a_job_runs_and_keeps_its_result(yard, start_worker):
    await start_worker(add)
    sent = await yard.enqueue(add.bind(2**70).options(meta={"tenant": "a"}))
    done = await reaches(yard, sent, "completed")
    assert done.result == {
        "sum": 2**70 + 1,
        "id": str(sent.id),
        "attempt": 1,
        "meta": {"tenant": "a"},
        "queue": "default",
    }
    assert (sent.id.version, sent.duplicate, done.attempt, done.errors) == (7, False, 1, [])
    [attempt] = done.attempts
    assert attempt.outcome == "completed"
    assert done.created_at <= attempt.started_at <= attempt.finished_at


async def test_a_hint_starts_a_job_with_no_poll(yard, start_worker, monkeypatch):
    monkeypatch.setattr("jobyard.store.claims.find_work", lambda *_: asyncio.sleep(0, []))
    worker = await start_worker(add)
    lane, listener = worker.engine.slots.lanes["default"], worker.engine.listener
    await eventually(lambda: listener.listening and not lane.has_work)
    await reaches(yard, await yard.enqueue(add.bind(1)), "completed")


async def test_polling_alone_runs_jobs(yard, sql, start_worker):
    await sql.execute("CREATE OR REPLACE FUNCTION jobyard.wake_workers(queue text) RETURNS void LANGUAGE sql AS ''")
    await start_worker(add)
    calls = [add.bind(1), add.bind(1).options(delay=seconds(0.1)), add.bind(1).options(group="g")]
    for sent in await yard.enqueue_many(calls):
        await reaches(yard, sent, "completed")


async def test_sync_handlers_run_together_in_threads(yard, start_worker):
    all_there = threading.Barrier(3, timeout=20)

    @job("blocking")
    def blocking(ctx):
        all_there.wait()
        return threading.current_thread() is threading.main_thread()

    await start_worker(blocking)
    for sent in await yard.enqueue_many([blocking.bind()] * 3):
        assert (await reaches(yard, sent, "completed")).result is False


async def test_an_async_handler_under_a_plain_decorator_is_awaited(yard, start_worker):
    def plain(function):
        return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))

    @job("wrapped")
    @plain
    async def wrapped(ctx, n: int):
        await asyncio.sleep(0)
        return n

    await start_worker(wrapped)
    assert (await reaches(yard, await yard.enqueue(wrapped.bind(4)), "completed")).result == 4


async def test_higher_priority_runs_first_and_equals_in_enqueue_order(yard, start_worker):
    order = []

    @job("note")
    async def note(ctx, n: int):
        order.append(n)

    priorities = [n % 5 * 50 - 100 for n in range(300)]
    await yard.enqueue_many(note.bind(n).options(priority=p) for n, p in enumerate(priorities))
    await start_worker(note, concurrency=1)
    await eventually(lambda: len(order) == 300)
    assert order == sorted(range(300), key=lambda n: -priorities[n])


async def test_a_high_priority_job_overtakes_a_backlog(yard, start_worker):
    order = []

    @job("note")
    async def note(ctx, n: int):
        order.append(n)
        await asyncio.sleep(0.05)

    await yard.enqueue_many(note.bind(n) for n in range(1000))
    await start_worker(note, concurrency=1)
    await eventually(lambda: len(order) > 2)
    await yard.enqueue(note.bind(-1).options(priority=1))
    before = len(order)
    await eventually(lambda: -1 in order)
    assert order.index(-1) - before < 8


@pytest.mark.parametrize("when", [{"delay": timedelta(hours=1)}, {"run_at": datetime.now(UTC) + timedelta(hours=1)}])
async def test_a_job_waits_until_it_is_due(yard, start_worker, advance_clock, when):
    await start_worker(add)
    later = await yard.enqueue(add.bind(1).options(**when))
    await reaches(yard, await yard.enqueue(add.bind(2)), "completed")
    assert (await yard.get(later.id)).state == "scheduled"
    await advance_clock(hours=1)
    done = await reaches(yard, later, "completed")
    assert done.started_at >= done.run_at


async def test_an_expired_job_never_starts_and_can_be_revived(yard, start_worker, advance_clock):
    sent = await yard.enqueue(add.bind(1).options(expires_at=datetime.now(UTC) + timedelta(hours=1)))
    await advance_clock(hours=2)
    await start_worker(add)
    lapsed = await reaches(yard, sent, "discarded")
    assert (lapsed.reason, lapsed.attempts, lapsed.dead_letter) == ("expired", (), False)
    await yard.retry(sent.id)
    await reaches(yard, sent, "completed")


async def test_a_failing_job_that_expires_is_kept_as_a_dead_letter(yard, start_worker, advance_clock):
    @job("fails", retry=Retry(backoff=[timedelta(days=1)]))
    async def fails(ctx):
        raise ValueError

    await start_worker(fails)
    sent = await yard.enqueue(fails.bind().options(expires_at=datetime.now(UTC) + timedelta(hours=1)))
    await reaches(yard, sent, "retryable")
    await advance_clock(hours=2)
    dead = await reaches(yard, sent, "discarded")
    assert (dead.reason, dead.dead_letter) == ("expired", True)


async def test_each_queue_keeps_to_its_own_limit_and_all_to_the_total(yard, start_worker):
    running, peaks, done = Counter(), Counter(), []

    @job("hold")
    async def hold(ctx):
        for key in (ctx.queue, "all"):
            running[key] += 1
            peaks[key] = max(peaks[key], running[key])
        await asyncio.sleep(0.02)
        running.subtract([ctx.queue, "all"])
        done.append(ctx.queue)

    counts = {"a": 20, "b": 20, "c": 150}
    await yard.enqueue_many(hold.bind().options(queue=queue) for queue, n in counts.items() for _ in range(n))
    await start_worker(hold, concurrency=6, queues={"a": 1, "b": 2, "c": None})
    await eventually(lambda: Counter(done) == counts)
    assert peaks == {"a": 1, "b": 2, "c": 6, "all": 6}


@pytest.mark.parametrize("concurrency", [1, 4])
async def test_a_busy_queue_does_not_starve_another(yard, start_worker, concurrency):
    order = []

    @job("note")
    async def note(ctx):
        order.append(ctx.queue)

    await yard.enqueue_many([note.bind().options(queue="bulk")] * 3000 + [note.bind().options(queue="few")] * 20)
    await start_worker(note, concurrency=concurrency, queues=["bulk", "few"])
    await eventually(lambda: len(order) == 3020)
    assert order[:1500].count("few") == 20


async def test_slow_jobs_are_not_hoarded(yard, sql, start_worker):
    release, started = asyncio.Event(), []

    @job("quick")
    async def quick(ctx):
        pass

    @job("slow")
    async def slow(ctx):
        started.append(ctx.job_id)
        await release.wait()

    await yard.enqueue_many([quick.bind()] * 2000 + [slow.bind()] * 6)
    await start_worker(quick, slow, concurrency=2)
    await eventually(lambda: len(started) == 2)
    await start_worker(quick, slow, concurrency=4)
    await eventually(lambda: len(started) == 6)
    assert await sql.fetchval("SELECT max(attempt) FROM jobyard.jobs") == 1


async def test_a_worker_leaves_the_types_and_queues_that_it_does_not_know(yard, start_worker):
    @job("unknown")
    async def unknown(ctx):
        pass

    others = await yard.enqueue_many([unknown.bind(), add.bind(1).options(queue="elsewhere")])
    await start_worker(add)
    await reaches(yard, await yard.enqueue(add.bind(1)), "completed")
    for sent in others:
        waiting = await yard.get(sent.id)
        assert (waiting.state, waiting.attempt) == ("available", 0)


async def test_a_paused_queue_takes_jobs_but_starts_none(yard, start_worker):
    await start_worker(add, queues=["default", "other"])
    await yard.pause("default")
    held = await yard.enqueue(add.bind(1))
    await reaches(yard, await yard.enqueue(add.bind(1).options(queue="other")), "completed")
    assert (await yard.get(held.id)).state == "available"
    await yard.resume("default")
    await reaches(yard, held, "completed")


async def test_no_context_variable_passes_from_job_to_job(yard, start_worker):
    variable = contextvars.ContextVar("variable", default="clean")

    def swap(ctx):
        before = variable.get()
        variable.set("dirty")
        return before

    async def swap_async(ctx):
        return swap(ctx)

    jobs = job("in.thread")(swap), job("on.loop")(swap_async)
    await start_worker(*jobs, concurrency=1)
    for sent in await yard.enqueue_many(each.bind() for each in jobs * 3):
        assert (await reaches(yard, sent, "completed")).result == "clean"


async def test_two_schemas_in_one_database_are_separate(url, yard, start_worker):
    await migrate(url, schema="select")
    ours = await yard.enqueue(add.bind(1))
    await start_worker(add, schema="select")
    async with Client(url, schema=" SELECT ") as theirs:
        await reaches(theirs, await theirs.enqueue(add.bind(1).options(group="g", unique=True)), "completed")
    assert (await yard.get(ours.id)).state == "available"


async def test_a_stricter_default_isolation_level_does_no_harm(yard, sql, start_worker):
    name = await sql.fetchval("SELECT current_database()")
    await sql.execute(f"ALTER DATABASE {name} SET default_transaction_isolation = 'serializable'")
    await yard.enqueue_many(add.bind(n).options(group=f"g{n % 5}") for n in range(200))
    workers = [await start_worker(add) for _ in range(2)]
    await eventually(lambda: sql.fetchval("SELECT count(*) = 200 FROM jobyard.jobs WHERE state = 'completed'"))
    assert {loop.problem for worker in workers for loop in worker.engine.loops} == {None}
