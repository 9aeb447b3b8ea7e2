"""Old and new workers together: each job goes to one that can take it whole."""

import dataclasses
import enum
import logging
from contextlib import closing
from datetime import timedelta

import pytest

from jobyard import InvalidInput, Limit, Unique, Worker, job
from jobyard.operations.jobs import get_job_detail
from jobyard.operations.waiting import why_waiting
from jobyard.store.connect.database import AsyncPool, Database
from jobyard.testing import RecordingClient
from tests.support import eventually, reaches


def release(*fields, ways=("card",)):
    """One version of a job type, with its classes and the list of what it has run."""
    way = enum.Enum("Way", {name: name for name in ways})
    money = dataclasses.make_dataclass("Money", [("amount", int), *((name, str, "") for name in fields)])
    ran = []

    @job("pay")
    async def pay(ctx, money: money, way: way | None = None):
        ran.append(money.amount)

    return pay, money, way, ran


@job("pay", process=True)
def pay_in_a_child(ctx, amount: int): ...


async def flags_of(yard, sent):
    return (await yard.get(sent.id)).flags


async def tried_by(yard, sent, versions):
    async def tried():
        return len(await flags_of(yard, sent)) == versions

    await eventually(tried)


async def start_quiet(start_worker, sql, kind):
    worker = await start_worker(kind)
    await sql.execute("UPDATE jobyard.worker SET quiet = true WHERE id = $1", worker.engine.heartbeat.lease.worker_id)
    return worker


async def test_jobs_reach_the_worker_that_can_take_them_in_order_and_at_no_cost(yard, sql, start_worker):
    old, _, _, ran_on_old = release()
    new, money, way, ran = release("currency", ways=("card", "bank"))
    await start_quiet(start_worker, sql, new)
    workers = [await start_worker(kind) for kind in (old, old, release("note")[0], pay_in_a_child)]
    claims = []
    for worker in workers:
        worker.on("job.started")(claims.append)
    sent = await yard.enqueue_many(new.bind(money(n, "EUR"), way.bank).options(group="g") for n in range(10))
    await tried_by(yard, sent[0], 3)

    await sql.execute("UPDATE jobyard.worker SET quiet = false")
    done = [await reaches(yard, each, "completed") for each in sent]
    assert (ran, ran_on_old) == (list(range(10)), [])
    assert {(each.attempt, len(each.errors)) for each in done} == {(1, 0)}
    assert sum(event.job_id == sent[0].id for event in claims) == 3


async def test_a_job_is_a_dead_letter_once_the_last_worker_that_might_take_it_has_gone(
    url, yard, sql, start_worker, advance_clock, caplog
):
    old, *_ = release()
    new, money, _, ran = release("currency")
    capable = await start_quiet(start_worker, sql, new)
    worker = await start_worker(old)
    sent = await yard.enqueue(new.bind(money(1, "EUR")).options(flags=["eu"]))
    await tried_by(yard, sent, 2)
    assert not [record for record in caplog.records if record.levelno >= logging.ERROR]

    with closing(AsyncPool(Database.at(url), "test", 1)) as pool:
        assert (await why_waiting(pool, await get_job_detail(pool, sent.id))).cause == "quiet"
        async with sql.transaction():
            await eventually(lambda: sql.fetch("SELECT id FROM jobyard.unfit_job FOR UPDATE"))  # No review comes first.
            capable.stop()
            await capable.task
            assert (await why_waiting(pool, await get_job_detail(pool, sent.id))).cause == "unfit"
    await advance_clock(minutes=2)
    await worker.engine.rescuer.step()
    dead = await reaches(yard, sent, "discarded")
    assert (dead.reason, dead.attempt, list(dead.flags)) == ("bad_arguments", 1, ["eu"])
    assert "currency" in dead.errors[0].message
    await eventually(lambda: "dead letter" in caplog.text)

    worker.stop()
    await worker.task
    await yard.retry(sent.id)
    await (await start_worker(new)).engine.rescuer.step()
    await reaches(yard, sent, "completed")
    assert (ran, await sql.fetchval("SELECT count(*) FROM jobyard.unfit_job")) == ([1], 0)


@pytest.mark.parametrize("state", ["draining", "stopping", "stopped", "lost"])
async def test_a_restart_of_the_only_worker_that_can_take_a_job_costs_no_dead_letter(yard, sql, start_worker, state):
    new, money, _, ran = release("currency")
    capable = await start_worker(new)
    capable.stop()
    await capable.task
    await sql.execute("UPDATE jobyard.worker SET state = $1", state)
    await start_worker(release()[0])
    sent = await yard.enqueue(new.bind(money(1, "EUR")))
    await tried_by(yard, sent, 1)
    async with sql.transaction():
        await sql.execute("SELECT jobyard.review_unfit_jobs()")
        assert await sql.fetchval("SELECT flags FROM jobyard.live_job")

    await start_worker(new)
    assert ((await reaches(yard, sent, "completed")).attempt, ran) == (1, [1])


async def test_a_worker_that_cannot_take_a_job_uses_none_of_its_rates(yard, sql, start_worker):
    new, money, _, ran = release("currency")
    hour = timedelta(hours=1)
    await yard.limit_queue("default", rate=1, per=hour)
    capable = await start_quiet(start_worker, sql, new)
    await start_worker(release()[0])
    sent = await yard.enqueue(new.bind(money(1, "EUR")).options(limit=Limit("bank", rate=1, per=hour)))
    await tried_by(yard, sent, 1)
    capable.quiet(False)
    await reaches(yard, sent, "completed")
    charged = "SELECT array_agg(starts - refunded) FROM jobyard.rate_use WHERE refunded <> starts"
    assert (ran, await sql.fetchval(charged)) == ([1], [1, 1])


async def test_a_job_does_not_wait_for_a_worker_with_the_same_code(yard, sql, start_worker):
    new, money, *_ = release("currency")
    await start_quiet(start_worker, sql, release()[0])
    await start_worker(release()[0])
    dead = await reaches(yard, await yard.enqueue(new.bind(money(1, "EUR"))), "discarded")
    assert dead.reason == "bad_arguments"


@job("mail.old")
async def before(ctx, user: int): ...


@job("mail.new", aliases=["mail.old"])
async def renamed(ctx, user: int):
    return user


async def test_a_renamed_type_runs_and_meets_the_jobs_of_its_earlier_name(yard, start_worker):
    daily = Unique(period=timedelta(days=1))
    earlier = await yard.enqueue(before.bind(7).options(unique=daily))
    calls = [renamed.bind(8), renamed.bind(7).options(unique=daily), renamed.bind(9).options(unique=daily)]
    assert [each.id == earlier.id for each in await yard.enqueue_many(calls)] == [False, True, False]
    await start_worker(renamed)
    assert (await reaches(yard, earlier, "completed")).result == 7
    assert (await yard.enqueue(calls[1])).id == earlier.id


async def test_the_testing_kit_knows_a_type_by_its_aliases():
    recorder = RecordingClient()
    await recorder.enqueue(before.bind(7))
    recorder.assert_enqueued(renamed.bind(7))


@pytest.mark.parametrize(
    ("declare", "complaint"),
    [
        (lambda: job("a", aliases="old"), "aliases"),
        (lambda: job("a", aliases=["two words"]), "cannot name a job type"),
        (lambda: job("a", aliases=["a"]), "its own name"),
        (lambda: Worker(jobs=[before, renamed]), "as an alias"),
    ],
)
def test_a_bad_alias_is_refused(declare, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        declare()
