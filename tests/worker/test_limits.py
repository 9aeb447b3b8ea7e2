"""Limits that hold across the fleet, and flags that one worker avoids."""

import asyncio
from collections import Counter
from datetime import timedelta

import pytest

from jobyard import InvalidInput, Limit, Retry, job
from tests.support import eventually, fleet, reaches

HOUR = timedelta(hours=1)


@job("quick")
async def quick(ctx, fail: bool = False):
    if fail:
        raise ValueError


def completed(sql):
    return sql.fetchval("SELECT count(*) FROM jobyard.jobs WHERE state = 'completed'")


@pytest.fixture
def stops_at(yard, sql):
    """Waits for so many completions, then for a job that no limit holds, and checks that no more came."""
    probes = 0

    async def check(count):
        nonlocal probes

        async def there():
            return await completed(sql) >= count + probes

        await eventually(there)
        await reaches(
            yard, await yard.enqueue(quick.bind().options(queue="free", delay=timedelta(seconds=0.2))), "completed"
        )
        probes += 1
        assert await completed(sql) == count + probes

    return check


@pytest.mark.parametrize("scope", ["queue", "key"])
async def test_a_concurrency_limit_holds_across_three_workers(yard, url, spawn, tmp_path, scope):
    workers = [spawn("worker", fleet.TARGET, url=url) for _ in range(3)]
    await asyncio.gather(*(worker.says("Worker started") for worker in workers))
    if scope == "queue":
        await yard.limit_queue("default", concurrency=4)
    limit = Limit("bank", concurrency=4) if scope == "key" else None
    await yard.enqueue_many(fleet.count.bind(str(n), 0.02).options(limit=limit) for n in range(200))
    await eventually(lambda: len(fleet.read_record(tmp_path, "end")) == 200)
    running = peak = 0
    for entry in fleet.read_record(tmp_path):
        running += 1 if entry.event == "start" else -1
        peak = max(peak, running)
    assert peak == 4


@pytest.mark.parametrize("scope", ["queue", "key"])
async def test_a_rate_holds_in_every_window_and_changes_at_run_time(yard, start_worker, advance_clock, stops_at, scope):
    set_limit = yard.limit_queue if scope == "queue" else yard.limit_key
    call = quick.bind().options(limit="default" if scope == "key" else None)
    for _ in range(3):
        await start_worker(quick, queues=["default", "free"])
    await set_limit("default", rate=5, per=HOUR)
    await yard.enqueue_many([call] * 2)
    await stops_at(2)
    await advance_clock(minutes=40)
    await yard.enqueue_many([call] * 40)
    await stops_at(5)
    await advance_clock(minutes=40)
    await stops_at(7)
    await set_limit("default", rate=10, per=HOUR)
    await stops_at(12)
    await set_limit("default")
    await stops_at(42)


async def test_an_operators_figures_win_over_a_jobs_own_until_they_are_removed(yard, start_worker, stops_at):
    await start_worker(quick, queues=["default", "free"])
    await yard.limit_key("api", rate=1, per=HOUR)
    await yard.enqueue_many([quick.bind().options(limit=Limit("api", rate=3, per=HOUR))] * 10)
    await stops_at(1)
    await yard.limit_key("api")
    await stops_at(3)


async def test_a_throttled_backlog_leaves_the_claim_index_and_keeps_its_order(yard, sql, start_worker, advance_clock):
    order = []

    @job("call", limit=Limit("slow", rate=3, per=HOUR))
    async def call(ctx, n: int):
        order.append(n)

    await yard.enqueue_many(map(call.bind, range(12_000)))
    other = await yard.enqueue(call.bind(-1).options(limit=Limit("other", rate=1)))
    await start_worker(call, concurrency=1)
    await reaches(yard, other, "completed")
    assert await sql.fetchval("SELECT count(*) FROM jobyard.live_job WHERE state = 'available'") == 0
    await yard.enqueue(call.bind(-2))
    await advance_clock(hours=1)
    await eventually(lambda: len(order) == 7)
    assert order == [0, 1, 2, -1, 3, 4, 5]


async def test_failures_and_cancels_give_a_keys_place_back_and_groups_keep_their_order(yard, start_worker):
    order = []

    @job("limited", limit=Limit("one", concurrency=1), retry=Retry(max_attempts=2, backoff=[timedelta(0)]))
    async def limited(ctx, name: str):
        order.append(name)
        if name == "fails":
            raise ValueError
        if name == "hangs":
            await asyncio.Event().wait()

    calls = [limited.bind("hangs"), limited.bind("fails"), *(limited.bind(n).options(group="g") for n in "abc")]
    hangs, fails, *_, last = await yard.enqueue_many(calls)
    await start_worker(limited)
    await reaches(yard, fails, "pending")
    await yard.cancel(hangs.id)
    await reaches(yard, last, "completed")
    await reaches(yard, fails, "discarded")
    assert ([name for name in order if len(name) == 1], Counter(order)["fails"]) == (["a", "b", "c"], 2)


async def test_a_worker_leaves_jobs_with_a_listed_flag_to_others(yard, start_worker):
    gpu, plain = await yard.enqueue_many(
        [quick.bind().options(flags=["eu", "gpu"]), quick.bind().options(flags=["eu"])]
    )
    await start_worker(quick, forbidden_flags=["gpu"])
    await reaches(yard, plain, "completed")
    assert (await yard.get(gpu.id)).state == "available"
    await start_worker(quick)
    assert (await reaches(yard, gpu, "completed")).flags == ("eu", "gpu")


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_function_says_which_flags_are_forbidden_now_and_its_failure_forbids_all(yard, start_worker, is_async):
    answers = [None]

    def forbidden():
        return iter(answers[0])

    async def forbidden_async():
        return forbidden()

    a, b, plain = await yard.enqueue_many(quick.bind().options(flags=flags) for flags in (["a"], ["b"], []))
    await start_worker(quick, forbidden_flags=forbidden_async if is_async else forbidden)
    for answer, runs, waits in [(None, plain, [a, b]), (["a"], b, [a]), ([], a, [])]:
        answers[0] = answer
        await reaches(yard, runs, "completed")
        assert [(await yard.get(sent.id)).state for sent in waits] == ["available"] * len(waits)


@pytest.mark.parametrize(
    "make",
    [lambda: Limit("k", rate=0), lambda: Limit("k", rate=1, per=60), lambda: quick.bind().options(flags="gpu")],
)
def test_a_bad_limit_or_flag_is_refused(make):
    with pytest.raises(InvalidInput):
        make()
