"""A job type's own retention is shorter or longer than the general one, and changes nothing else."""

import logging
from datetime import timedelta

import pytest

from jobyard import InvalidInput, NotFound, Unique, chain, cron, job
from jobyard.settings import TYPE_RETENTION
from jobyard.store import upkeep
from tests.operations.scenes import bury, echo, refund
from tests.support import eventually, reaches, seconds

DAY = timedelta(days=1)


@job("ping")
async def ping(ctx, value=None):
    logging.getLogger("shop").warning("pinged")
    ctx.progress(0.5)
    return value


@job("last", queue="later")
async def last(ctx):
    return await ctx.parent_results()


async def prune(pool, sql):
    """As the pruner does, in small batches. Returns the types that are left."""
    for _ in range(2):
        await upkeep.roll_up_stats(pool)
        if await upkeep.prune_history(pool):
            while await upkeep.prune_types(pool, 1):
                pass
    await upkeep.prune_unique_keys(pool, 100)
    return await sql.fetchval("SELECT ARRAY(SELECT DISTINCT type FROM jobyard.jobs ORDER BY 1)")


async def cancelled(yard, call):
    sent = await yard.enqueue(call)
    await yard.cancel(sent.id)
    return sent


async def test_a_type_without_history_still_gives_results_and_is_remembered(
    yard, sql, pool, http, start_worker, advance_clock
):
    worker = await start_worker(ping, type_retention={"ping": timedelta()})
    daily = Unique(period=DAY)
    done = await yard.enqueue(ping.bind("once").options(unique=daily))
    await cancelled(yard, ping.bind("never ran").options(unique=daily, delay=DAY))
    flow = await yard.enqueue(chain(ping.bind("first"), last.bind()))
    await yard.schedules.save(cron("rare", "0 0 29 2 *", ping.bind()))
    await reaches(yard, await yard.schedules.run("rare"), "completed")
    assert await yard.result(done.id, timeout=seconds(30)) == "once"
    await reaches(yard, (await yard.get_workflow(flow.id)).steps[2].job_id, "available")
    worker.stop()
    await worker.task
    assert await sql.fetchval("SELECT count(*) FROM jobyard.job_log") == 3
    assert "It keeps no history, by a retention of its own." in (await http.get("/types?name=ping")).text

    await advance_clock(seconds=11)
    await start_worker(last)  # Its pruner does it, without the setting.
    await eventually(lambda: sql.fetchval("SELECT count(*) = 0 FROM jobyard.jobs WHERE type = 'ping'"))
    assert await sql.fetchval(
        "SELECT NOT EXISTS (SELECT FROM jobyard.job_log UNION ALL SELECT FROM jobyard.attempt_report)"
    )
    with pytest.raises(NotFound, match="past retention"):
        await yard.result(done.id, timeout=seconds(1))
    assert await yard.result(flow.id, timeout=seconds(30)) == ["first"]
    assert await sql.fetchval("SELECT state FROM jobyard.run_states('rare')") == "completed"
    await advance_clock(hours=23)
    await prune(pool, sql)
    again = await yard.enqueue_many(ping.bind(value).options(unique=daily) for value in ("once", "never ran"))
    assert [each.outcome for each in again] == ["duplicate", "inserted"]


async def test_it_holds_for_earlier_jobs_too_and_can_be_undone(yard, sql, pool, advance_clock):
    for call in [echo.bind(), ping.bind(), last.bind(), refund.bind()] * 3:
        await cancelled(yard, call)
    for name, days in (("ping", 1), ("last", 30), ("refund", 30), ("refund", 30)):
        await upkeep.set_type_retention(pool, name, days * 86400)
    assert await prune(pool, sql) == ["echo", "last", "ping", "refund"]
    await advance_clock(days=1.1)
    assert await prune(pool, sql) == ["echo", "last", "refund"]
    await advance_clock(days=28)
    assert await prune(pool, sql) == ["last", "refund"]
    assert await yard.count_jobs() == 6
    await upkeep.set_type_retention(pool, "refund", None)
    assert await prune(pool, sql) == ["last"]
    await bury(yard, sql, [ping.bind()])
    await advance_clock(days=2)
    assert await prune(pool, sql) == ["ping"]  # the dead letter
    assert not await upkeep.prune_history(pool)
    assert await sql.fetchval("SELECT count(*) FROM jobyard.audit WHERE action = 'history.keep_type'") == 4


def test_the_setting_is_read_as_people_type_it():
    wanted = {"mail.send": timedelta(minutes=90), "ping": timedelta(), "old": None}
    assert TYPE_RETENTION.get(" mail.send = 1h 30m, ping=0,old=Default,") == wanted
    assert TYPE_RETENTION.get({"mail.send": "90min", "ping": 0, "old": None}) == wanted
    for typed, said in (
        ("ping=30", "needs a unit"),
        ("ping", "exactly one duration"),
        ("ping=1h,ping=2h", "exactly one duration"),
        ("ping=soon", "retention of ping"),
        ({"mail": {"send": "1h"}}, "Put quotes"),
    ):
        with pytest.raises(InvalidInput, match=said):
            TYPE_RETENTION.get(typed)
