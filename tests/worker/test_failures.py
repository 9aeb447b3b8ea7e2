"""Retries, dead letters, timeouts, and handlers that misbehave."""

import asyncio
import sys
import threading
from datetime import timedelta

import pytest

from jobyard import Discard, NotFound, Retry, Snooze, WrongState, job
from tests.support import eventually, reaches, seconds

AT_ONCE = Retry(backoff=[timedelta(0)])


@job("flaky")
async def flaky(ctx, succeed_on: int = 0, error: str = "ValueError"):
    if ctx.attempt != succeed_on:
        raise {"ValueError": ValueError, "KeyError": KeyError, "OSError": OSError}[error](f"attempt {ctx.attempt}")
    return ctx.max_attempts


async def test_a_job_keeps_its_id_and_every_attempt(yard, start_worker):
    await start_worker(flaky, retry=AT_ONCE)
    done = await reaches(yard, await yard.enqueue(flaky.bind(3)), "completed")
    assert [(a.attempt, a.outcome) for a in done.attempts] == [(1, "failed"), (2, "failed"), (3, "completed")]
    assert [(e.type, e.message) for e in done.errors] == [("ValueError", "attempt 1"), ("ValueError", "attempt 2")]
    assert "in flaky" in done.errors[0].traceback
    assert "executor.py" not in done.errors[0].traceback
    assert len({attempt.worker for attempt in done.attempts} - {None}) == 1
    assert done.result == 20


async def test_a_retry_waits_for_its_backoff(yard, start_worker, advance_clock):
    await start_worker(flaky, retry=Retry(initial=timedelta(minutes=10), jitter=False))
    sent = await yard.enqueue(flaky.bind(2))
    waiting = await reaches(yard, sent, "retryable")
    assert round((waiting.run_at - waiting.attempts[0].finished_at) / timedelta(minutes=1)) == 10
    await advance_clock(minutes=10)
    await reaches(yard, sent, "completed")


async def test_a_call_overrides_its_type_which_overrides_the_worker(yard, start_worker):
    typed = job("typed", retry=Retry(max_attempts=3))(flaky.handler)
    await start_worker(flaky, typed, retry=Retry(max_attempts=2, backoff=[timedelta(0)]))
    calls = [flaky.bind(), typed.bind(), typed.bind().options(retry=Retry(max_attempts=4))]
    dead = [await reaches(yard, sent, "discarded") for sent in await yard.enqueue_many(calls)]
    assert [(job.attempt, job.reason, job.dead_letter) for job in dead] == [(n, "exhausted", True) for n in (2, 3, 4)]


@pytest.mark.parametrize(
    ("policy", "retried"),
    [
        (Retry(on=LookupError), {"KeyError"}),
        (Retry(never_on=(LookupError, OSError)), {"ValueError"}),
        (Retry(on=[Exception], never_on=["KeyError"]), {"ValueError", "OSError"}),
    ],
)
async def test_only_the_chosen_exceptions_are_retried(yard, start_worker, policy, retried):
    await start_worker(flaky, retry=AT_ONCE)
    for error in ("ValueError", "KeyError", "OSError"):
        sent = await yard.enqueue(flaky.bind(2, error).options(retry=policy))
        ended = await reaches(yard, sent, "completed" if error in retried else "discarded")
        assert ended.reason == (None if error in retried else "not_retryable")


async def test_snoozing_spends_no_attempt_and_the_record_stays_bounded(yard, sql, start_worker, advance_clock):
    runs = []

    @job("poll", retry=Retry(max_attempts=1))
    async def poll(ctx):
        runs.append(ctx.attempt)
        if len(runs) <= 4:
            raise Snooze(timedelta(hours=len(runs) == 1))

    await start_worker(poll)
    sent = await yard.enqueue(poll.bind())
    first = await reaches(yard, sent, "scheduled")
    await sql.execute(
        """UPDATE jobyard.live_job
        SET attempts = attempts || to_jsonb(array_fill(attempts -> 0 || '{"worker": "x"}', '{98}'))"""
    )
    await advance_clock(hours=1)
    done = await reaches(yard, sent, "completed")
    assert (runs, done.errors, len(done.attempts)) == ([1] * 5, [], 101)
    assert done.attempts[0] == first.attempts[0]


async def test_discard_ends_the_retries_even_from_inside_a_task_group(yard, start_worker):
    async def refuse():
        raise Discard("no such customer")

    @job("hopeless")
    async def hopeless(ctx):
        async with asyncio.TaskGroup() as group:
            group.create_task(refuse())
            group.create_task(refuse())

    await start_worker(hopeless)
    dead = await reaches(yard, await yard.enqueue(hopeless.bind()), "discarded")
    assert (dead.attempt, dead.reason, dead.dead_letter) == (1, "discarded", True)
    assert (dead.errors[0].type, dead.errors[0].message) == ("Discard", "no such customer")


async def test_tasks_that_all_snooze_snooze_their_job_and_its_key(yard, sql, start_worker):
    async def throw(error):
        raise error

    @job("fan", retry=Retry(max_attempts=1))
    async def fan(ctx, also_fails: bool):
        errors = [Snooze(seconds(60), "short", whole_key=True), Snooze(seconds(600), "long", whole_key=True)]
        async with asyncio.TaskGroup() as group:
            for error in [*errors, ValueError() if also_fails else Snooze(seconds(900), "own")]:
                group.create_task(throw(error))

    await start_worker(fan)
    await reaches(yard, await yard.enqueue(fan.bind(True).options(limit="broken")), "discarded")
    snoozed = await reaches(yard, await yard.enqueue(fan.bind(False).options(limit="hook")), "scheduled")
    assert snoozed.attempt == 0
    assert [tuple(row) for row in await sql.fetch("SELECT name, reason FROM jobyard.pause")] == [("hook", "long")]


async def test_a_dead_letter_is_retried_with_all_its_attempts_or_deleted(yard, start_worker):
    await start_worker(flaky, retry=Retry(max_attempts=2, backoff=[timedelta(0)]))
    sent = await yard.enqueue(flaky.bind())
    await reaches(yard, sent, "discarded")
    await yard.retry(sent.id)
    again = await reaches(yard, sent, "discarded")
    assert [attempt.attempt for attempt in again.attempts] == [1, 2, 1, 2]
    await yard.delete(str(sent.id).upper())
    with pytest.raises(NotFound):
        await yard.get(sent.id)


async def test_a_completed_job_cannot_be_retried_cancelled_or_deleted(yard, start_worker):
    await start_worker(flaky)
    done = await reaches(yard, await yard.enqueue(flaky.bind(1)), "completed")
    for action in (yard.retry, yard.cancel, yard.delete):
        with pytest.raises(WrongState, match="is completed"):
            await action(done.id)
    assert await yard.get(done.id) == done


async def test_an_async_handler_is_cancelled_at_its_timeout(yard, start_worker):
    @job("hangs", timeout=timedelta(hours=1), retry=Retry(max_attempts=2, backoff=[timedelta(0)]))
    async def hangs(ctx):
        await asyncio.Event().wait()

    await start_worker(hangs)
    dead = await reaches(yard, await yard.enqueue(hangs.bind().options(timeout=seconds(0.05))), "discarded")
    assert [attempt.outcome for attempt in dead.attempts] == ["timed_out"] * 2
    assert (dead.errors[0].type, dead.errors[0].message) == (
        "TimeoutError",
        "The attempt ran past its timeout of 50 ms.",
    )
    assert "in hangs" in dead.errors[0].traceback


async def test_a_thread_that_outlives_its_timeout_keeps_its_job_and_group(yard, start_worker):
    told, let_go, log = threading.Event(), threading.Event(), []

    @job("stubborn", group="g", retry=AT_ONCE)
    def stubborn(ctx, name: str):
        log.append(f"{name} {ctx.attempt} starts")
        if log == ["first 1 starts"]:
            while not ctx.cancelled:
                let_go.wait(0.01)
            told.set()
            let_go.wait(30)
        log.append(f"{name} {ctx.attempt} ends")

    await start_worker(stubborn, flaky)
    first = await yard.enqueue(stubborn.bind("first").options(timeout=seconds(1)))
    second = await yard.enqueue(stubborn.bind("second"))
    await eventually(told.is_set)
    await reaches(yard, await yard.enqueue(flaky.bind(1).options(group="other")), "completed")
    assert (await yard.get(first.id)).state == "active"
    let_go.set()
    await reaches(yard, second, "completed")
    assert log == [f"{run} {event}" for run in ("first 1", "first 2", "second 1") for event in ("starts", "ends")]


class Unprintable(Exception):
    def __str__(self):
        raise SystemExit


def recurse():
    recurse()


def throw(error):
    raise error


MISDEEDS = {
    "exit": lambda: sys.exit(1),
    "interrupt": lambda: throw(KeyboardInterrupt()),
    "cancelled": lambda: throw(asyncio.CancelledError()),
    "stop_iteration": lambda: throw(StopIteration()),
    "generator_exit": lambda: throw(GeneratorExit()),
    "base": lambda: throw(BaseException()),
    "unprintable": lambda: throw(Unprintable()),
    "recursion": recurse,
    "huge": lambda: throw(ValueError("x" * 20_000_000)),
    "unstorable": lambda: throw(ValueError("nul \x00 half \ud800")),
    "bad_snooze": lambda: throw(Snooze(float("nan"))),
    "odd_discard": lambda: throw(Discard(Unprintable())),
}


@pytest.mark.parametrize("in_thread", [False, True])
async def test_nothing_that_a_handler_raises_harms_the_worker(yard, start_worker, in_thread):
    def misbehave(ctx, how: str):
        MISDEEDS[how]()

    async def misbehave_async(ctx, how: str):
        MISDEEDS[how]()

    bad = job("bad", retry=Retry(max_attempts=1))(misbehave if in_thread else misbehave_async)
    await start_worker(bad, flaky)
    sent = dict(zip(MISDEEDS, await yard.enqueue_many(map(bad.bind, MISDEEDS)), strict=True))
    errors = {how: (await reaches(yard, each, "discarded")).errors[0] for how, each in sent.items()}
    assert errors["unstorable"].message == r"nul \x00 half \ud800"
    assert errors["exit"].type == "SystemExit"
    assert len(errors["huge"].message) + len(errors["huge"].traceback) < 20_000
    await reaches(yard, await yard.enqueue(flaky.bind(1)), "completed")


async def test_a_handler_that_cancels_its_own_task_has_failed(yard, start_worker):
    @job("self.harm", retry=Retry(max_attempts=1))
    async def harm(ctx):
        asyncio.current_task().cancel()
        await asyncio.sleep(30)

    await start_worker(harm)
    dead = await reaches(yard, await yard.enqueue(harm.bind()), "discarded")
    assert dead.errors[0].type.endswith("CancelledError")


async def test_a_result_that_cannot_be_stored_does_not_repeat_the_work(yard, start_worker):
    loop = []
    loop.append(loop)
    results = [object(), float("nan"), loop, "x" * 2_000_000, 10**5000, {"a\x00": "b\ud800"}]

    @job("returns")
    async def returns(ctx, which: int):
        return results[which]

    await start_worker(returns)
    sent = await yard.enqueue_many(map(returns.bind, range(len(results))))
    *dropped, mended = [await reaches(yard, each, "completed") for each in sent]
    assert [(job.attempt, job.result, job.reason[:10]) for job in dropped] == [(1, None, "The result")] * 5
    assert mended.result == {r"a\x00": r"b\ud800"}


async def test_arguments_that_no_longer_fit_make_a_dead_letter_and_block_nothing(yard, start_worker):
    @job("flaky")
    async def older(ctx, succeed_on: str):
        pass

    bad, *good = await yard.enqueue_many([older.bind("soon"), *[flaky.bind(1)] * 50])
    await start_worker(flaky, concurrency=1)
    dead = await reaches(yard, bad, "discarded")
    assert (dead.reason, dead.attempt) == ("bad_arguments", 1)
    assert "succeed_on" in dead.errors[0].message
    await reaches(yard, good[-1], "completed")


async def test_a_stored_policy_that_cannot_be_read_strands_no_job(yard, sql, start_worker):
    sent = await yard.enqueue(flaky.bind())
    await sql.execute("""UPDATE jobyard.live_job SET options = '{"retry": {"max_attempts": "many"}}'""")
    await start_worker(flaky)
    assert (await reaches(yard, sent, "discarded")).dead_letter


async def test_options_that_a_later_release_stores_are_ignored(yard, sql, start_worker):
    sent = await yard.enqueue(flaky.bind(1))
    await sql.execute("""UPDATE jobyard.live_job SET options = '{"later": [1], "retry": {"max_attempts": 7}}'""")
    await start_worker(flaky)
    assert (await reaches(yard, sent, "completed")).result == 7


async def test_a_huge_attempt_number_still_gets_a_capped_delay(yard, sql, start_worker):
    sent = await yard.enqueue(flaky.bind().options(retry=Retry(max_attempts=10**6)))
    await sql.execute("UPDATE jobyard.live_job SET attempt = 32767")
    await start_worker(flaky)
    waiting = await reaches(yard, sent, "retryable")
    assert waiting.attempt == 32768
    assert timedelta(minutes=44) < waiting.run_at - waiting.attempts[0].finished_at < timedelta(minutes=61)


async def test_secret_arguments_reach_neither_recorded_errors_nor_logs(yard, start_worker, caplog):
    @job("leaky", retry=Retry(max_attempts=1))
    async def leaky(ctx, api_token: str, settings: dict):
        raise ValueError(f"refused {api_token} and {settings}\nforged log line")

    await start_worker(leaky)
    call = leaky.bind("MARKER" + "1", {"db": {"Password": "MARKER'2\n"}, "url": "amqp://u:MARKER" + "3@h/", "n": 7})
    dead = await reaches(yard, await yard.enqueue(call), "discarded")
    assert "'n': 7" in dead.errors[0].message
    assert "leaky" in caplog.text
    assert "\nforged" not in caplog.text
    assert "MARKER" not in f"{dead.errors} {caplog.text} {call!r} {dead!r}"
