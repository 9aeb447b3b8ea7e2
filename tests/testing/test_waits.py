import asyncio
import itertools
from contextlib import contextmanager
from datetime import timedelta
from unittest.mock import Mock

import pytest

from jobyard import Context, InvalidInput, JobFailed, Limit, Snooze, Worker, WrongState, job, parallel
from jobyard.testing import Sandbox, SyncRecordingClient, Trial, UnsafeReplay

HOUR = timedelta(hours=1)
bank = []
checked_or_not = pytest.mark.parametrize("check", [False, True])


@pytest.fixture(autouse=True)
def empty_bank():
    bank.clear()


def book(what: str) -> str:
    bank.append(what)
    return f"{what}-{len(bank)}"


@job("ship")
async def ship(ctx: Context, parcel: int) -> int:
    return parcel


@job("fulfil", unique=True)
async def fulfil(ctx: Context, order: int) -> object:
    charge = await ctx.run("charge", book, "charge")
    try:
        parcels = await ctx.receive("approval", timeout=72 * HOUR, type=list[int])
        await ctx.sleep("cool-off", HOUR)
        return await ctx.join("parcels", parallel(map(ship.bind, parcels)))
    except (TimeoutError, JobFailed):
        return await ctx.run("refund", book, f"refund of {charge}")


@job("fulfil.sync")
def fulfil_sync(ctx: Context, order: int) -> object:
    charge = ctx.wait(ctx.run_in(Mock(), "charge", book, "charge"))
    try:
        parcels = ctx.wait(ctx.receive("approval", timeout=72 * HOUR))
        ctx.wait(ctx.sleep("cool-off", HOUR))
        return ctx.wait(ctx.join("parcels", parallel(map(ship.bind, parcels))))
    except (TimeoutError, JobFailed):
        return ctx.wait(ctx.run("refund", book, f"refund of {charge}"))


def story(checkpoints):
    return [(each.number, each.name, each.kind, each.state, each.acted_on, each.value) for each in checkpoints]


@checked_or_not
@pytest.mark.parametrize("kind", [fulfil, fulfil_sync])
def test_a_trial_goes_from_wait_to_wait_and_calls_each_function_once(kind, check):
    trial = Trial(kind.bind(7).options(tenant="acme"), check_replay=check, watch=(lambda: bank) if check else None)
    assert trial.run_sync().waiting_for == ["approval"]
    assert trial.send("approval", [1, 2]).run_sync().waiting_for == ["parcels"]
    assert trial.joined["parcels"] == parallel(ship.bind(1), ship.bind(2), tenant="acme")
    cool_off = trial.checkpoints[2]
    assert cool_off.until - cool_off.started_at == HOUR
    assert trial.fail_join("parcels").run_sync().result == "refund of charge-1-2"
    assert trial.complete_join("parcels").run_sync().result == "refund of charge-1-2"
    assert (trial.waiting_for, bank) == ([], ["charge", "refund of charge-1"])


@checked_or_not
async def test_branches_loops_and_failures_pass_the_check_and_are_retried_as_on_a_worker(check):
    entered = []

    @contextmanager
    def counting(ctx):
        entered.append(ctx.job_id)
        yield

    @job("votes")
    async def votes(ctx: Context, seen: list[int]) -> list[int]:
        try:
            await ctx.run("divide", divmod, 1, 0)
        except ZeroDivisionError:
            ctx.follow_up(ship.bind(0))
        await asyncio.gather(*(ctx.run(f"ask-{n}", bank.append, n) for n in range(2)))
        for n in range(ctx.saved or 0, 2):
            await ctx.run(f"page-{n}", list.append, bank, n)
            await ctx.save(n + 1)
        seen += [await ctx.receive(f"vote-{n}", message="vote", timeout=HOUR) for n in range(2)]
        return seen

    watch = (lambda: bank) if check else None
    trial = Trial(votes.bind([]).options(tenant="acme"), middleware=[counting], check_replay=check, watch=watch)
    with pytest.raises(TimeoutError):
        await trial.send("vote", 5).time_out("vote-1").run()
    assert ((await trial.run()).waiting_for, trial.follow_ups) == (["vote-1"], [])
    assert (await trial.send("vote", 6).run()).result == [5, 6]
    assert (sorted(bank), len(set(entered))) == ([0, 0, 1, 1], 1)
    assert trial.follow_ups == [ship.bind(0).options(tenant="acme")]


@pytest.mark.parametrize("sync", [False, True])
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("watched", r"after the checkpoint 'one', it did something again, outside any checkpoint: it changed what is"),
        ("file", r"it opened .*receipt for writing"),
        ("enqueue", r"it enqueued ship\(parcel=1\)"),
        ("name", r"took another path: it reached 'two-\d' in place of 'two-\d'"),
        ("argument", r"changed argument 1 of 'two' from \d to \d"),
        ("closure", r"raised KeyError\('id'\)"),
        ("result", r"after the checkpoint 'two', it ended with {'result': \d"),
    ],
)
def test_the_check_names_what_makes_a_replay_unsafe(fault, words, sync, tmp_path):
    counter, yard = itertools.count(), SyncRecordingClient()

    def between(found):
        if fault == "watched":
            bank.append("mail")
        elif fault == "file":
            (tmp_path / "receipt").write_text("paid")
        elif fault == "enqueue":
            yard.enqueue(ship.bind(1))
        elif fault == "closure":
            found["id"]
        return f"two-{next(counter)}" if fault == "name" else "two", abs, next(counter) if fault == "argument" else 0

    async def in_async(ctx: Context) -> int:
        found = {}
        await ctx.run("one", lambda: found.update(id=1))
        await ctx.run(*await asyncio.to_thread(between, found))
        return next(counter)

    def in_sync(ctx: Context) -> int:
        found = {}
        ctx.wait(ctx.run("one", lambda: found.update(id=1)))
        ctx.wait(ctx.run(*between(found)))
        return next(counter)

    call = job("unsafe")(in_sync if sync else in_async).bind()
    with pytest.raises(UnsafeReplay, match=words):
        Trial(call, check_replay=True, watch=lambda: bank).run_sync()
    assert len(Trial(call).run_sync().checkpoints) == 2


async def test_a_trial_refuses_what_a_worker_would():
    @job("hook")
    async def hook(ctx: Context, wait: bool = False) -> None:
        if wait:
            await ctx.receive("go")
        raise Snooze(HOUR, whole_key=True)

    with pytest.raises(Snooze) as snooze:
        await Trial(hook.bind().options(limit=Limit("host", concurrency=1))).run()
    assert snooze.value.whole_key
    with pytest.raises(InvalidInput, match="this job has none"):
        await Trial(hook.bind()).run()
    with pytest.raises(InvalidInput, match="has no timeout"):
        await Trial(hook.bind(True)).time_out("go").run()
    with pytest.raises(InvalidInput, match="needs check_replay"):
        Trial(hook.bind(), watch=list)


def test_a_recording_client_compares_tenants():
    yard = SyncRecordingClient()
    yard.enqueue(parallel(ship.bind(1), tenant="acme"))
    yard.assert_enqueued(ship, tenant="acme")
    with pytest.raises(AssertionError, match="tenant is 'acme', not 'other'"):
        yard.assert_enqueued(ship, tenant="other")


async def test_a_sandbox_ends_waits_runs_joins_and_keeps_the_same_checkpoints_as_a_trial(url):
    worker = Worker(jobs=[fulfil, ship])
    with Sandbox(url) as sandbox:
        async with sandbox.client() as yard:
            good, late = await yard.enqueue_many(fulfil.bind(n).options(tenant="acme", group="g") for n in (1, 2))
        with pytest.raises(WrongState, match="Drain it first"):
            await sandbox.time_out(late.id, "approval")
        await sandbox.send(fulfil.bind(1).options(tenant="acme"), "approval", [1, 2])
        found = await sandbox.drain(worker, skip_sleeps=True)
        assert [(each.result, each.tenant) for each in found] == [(r, "acme") for r in ([1, 2], None, 1, 2)]
        await sandbox.check_replay(late.id, worker, watch=lambda: bank)
        await sandbox.time_out(late.id, "approval")
        await sandbox.drain(worker)
        for sent in (good, late):
            await sandbox.check_replay(sent.id, worker, watch=lambda: bank)
        assert bank == ["charge", "charge", "refund of charge-2"]

        @job("fulfil")
        async def renamed(ctx: Context, order: int) -> None:
            if order == 1:
                await ctx.run("payment", book, "charge")

        with pytest.raises(UnsafeReplay, match="reached 'payment', which the job has not kept"):
            await sandbox.check_replay(good.id, [renamed])
        with pytest.raises(UnsafeReplay, match="left out 'charge', 'approval', 'refund'"):
            await sandbox.check_replay(late.id, [renamed])

        bank.clear()
        shipped = await Trial(fulfil.bind(1)).send("approval", [1, 2]).complete_join("parcels", [1, 2]).run()
        refunded = await Trial(fulfil.bind(2)).time_out("approval").run()
        assert story(shipped.checkpoints) == story(await sandbox.checkpoints(good.id))
        assert story(refunded.checkpoints) == story(await sandbox.checkpoints(late.id))
