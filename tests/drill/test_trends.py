"""The drill: incidents that only a type's own past can show, and the quiet cases beside them."""

import re
from html import unescape

from jobyard import Call, Limit, Retry, Snooze, job
from tests.support import eventually, reaches, seconds

DAYS = 24 * 60
_PAST = """
    INSERT INTO jobyard.tally (
        at, queue, type, release, completed, retried, timed, duration_seconds, duration_bucket, arrived, produced,
        first_error, fingerprint, error, snoozed)
    SELECT jobyard.clock() - ago * interval '1 minute', $1, $2, $3, completed, failed::integer, timed,
           timed * $7::float8, jobyard.time_bucket($7), completed, $10, failed, CASE WHEN failed THEN 'a' END,
           CASE WHEN failed THEN 'OSError: usual' END, snoozed
    FROM generate_series($5::integer, $4::integer) ago, LATERAL (
        SELECT $6::integer, false, $6, false
        UNION ALL SELECT 0, true, 1, false FROM generate_series(1, $8)
        UNION ALL SELECT 0, false, 0, true FROM generate_series(1, $9)
    ) outcome (completed, failed, timed, snoozed)"""


async def ran(sql, name, first, last=0, *, jobs=20, took=0.2, errors=0, snoozes=0, release="v1", **given):
    """So many in each minute, from the `first` minute ago to the `last`."""
    where = given.get("queue", "default"), name, release, first, last
    await sql.execute(_PAST, *where, jobs, took, errors, snoozes, given.get("produced", True))


async def fold(sql):
    await sql.execute("SELECT jobyard.fold_tally()")


async def settled(sql):
    await eventually(lambda: sql.fetchval("SELECT bool_and(run_at > jobyard.clock()) FROM jobyard.live_job"))


@job("charge", retry=Retry(initial=seconds(3600), max_delay=seconds(3600)))
async def charge(ctx, order=9):
    if order % 10 < 4:
        raise KeyError(f"currency of order {order}")


@job("deliver")
async def deliver(ctx):
    raise Snooze(seconds(3600), reason="429 from the endpoint")


async def test_a_release_whose_failures_retries_hide_is_named_until_it_is_rolled_back(drill, yard, sql, start_worker):
    await ran(sql, "charge", 4, 1)
    await ran(sql, "other", 4, 1)
    old, new = await start_worker(charge, release="v1"), await start_worker(charge, release="v2")
    old.quiet()
    await eventually(lambda: sql.fetchval("SELECT quiet FROM jobyard.worker WHERE release = 'v1'"))
    sent = await yard.enqueue_many(charge.bind(order) for order in range(50))
    await settled(sql)

    [told] = await drill.judge()
    assert (told["cause"], told["job_type"]) == ("type_failing", "charge")
    assert told["title"] == "charge fails 40% of its attempts since release v2"
    assert "The new error is “KeyError: 'currency of order" in told["detail"]
    assert await drill.jobs_behind(told) == {each.id for order, each in enumerate(sent) if order % 10 < 4}
    page = (await drill.http.get("/dead-letters")).text
    assert "first in release <bdi>v2</bdi>" in page
    link = unescape(re.search(r'href="(/jobs[^"]*cause=[^"]*)"', page)[1])
    assert await drill.jobs_behind({"link": link}) == await drill.jobs_behind(told)

    await fold(sql)
    assert await drill.judge() == []
    new.stop()
    await new.task
    old.quiet(False)
    assert [(it["cause"], it["status"]) for it in await drill.judge()] == [("type_failing", "resolved")]


async def test_a_release_that_slows_several_types_is_one_verdict(drill, yard, sql, start_worker):
    for name in ("charge", "refund", "void"):
        await ran(sql, name, 8, 4)
        await ran(sql, name, 3, jobs=100, took=1, release="v2")
    await fold(sql)
    await start_worker(charge, release="v2")
    sent = await yard.enqueue(charge.bind())
    await reaches(yard, sent, "completed")

    [told] = await drill.judge()
    assert told["title"] == "charge is 5 times slower since release v2"
    assert "The same has happened to refund, void." in told["detail"]
    assert await drill.jobs_behind(told) == {sent.id}


async def test_a_queue_that_falls_behind_is_put_down_to_the_type_that_slowed(
    drill, yard, sql, start_worker, advance_clock
):
    finished = await yard.enqueue(charge.bind())
    worker = await start_worker(charge, release="v1")
    await reaches(yard, finished, "completed")
    worker.stop()
    await worker.task
    await yard.enqueue(charge.bind())
    await advance_clock(minutes=2)
    await ran(sql, "other", 80)
    await ran(sql, "charge", 80, 66)
    await ran(sql, "charge", 65, took=2)
    await fold(sql)
    await sql.execute(
        """INSERT INTO jobyard.worker (
               id, name, host, pid, version, state, concurrency, queues, types, lost_after, release)
           VALUES (1, 'busy', 'h', 1, '1', 'running', 1, '{"default": 1}', '{charge,other}', '1 hour', 'v1')"""
    )
    told = {it["cause"]: it for it in await drill.judge()}
    slower = told.pop("type_slower")
    assert (slower["title"], await drill.jobs_behind(slower)) == ("charge is 10 times slower", {finished.id})
    assert {*told} <= {"slow", "growing"}


async def test_tenfold_arrivals_are_named_while_no_worker_finishes_them(drill, yard, sql, advance_clock):
    await ran(sql, "charge", 30, 1, jobs=5)
    await fold(sql)
    sent = []
    for _ in range(3):
        sent += await yard.enqueue_many(charge.bind().options(tenant="acme") for _ in range(50))
        await advance_clock(minutes=1)
    told = {it["cause"]: it for it in await drill.judge()}
    assert {*told} == {"no_worker", "arrivals_rose"}
    assert "Tenant acme has most of the backlog of default." in told["arrivals_rose"]["detail"]
    assert told["arrivals_rose"]["job_type"] == "charge"
    assert set() < await drill.jobs_behind(told["arrivals_rose"]) <= {each.id for each in sent}


async def test_snoozes_are_named_with_their_key_and_reason(drill, yard, sql, start_worker, advance_clock):
    await ran(sql, "deliver", 10, 1)
    await start_worker(deliver, release="v1")
    call = deliver.bind().options(limit=Limit("hook:acme", concurrency=10))
    sent = []
    for minutes in (4, 0):
        sent += await yard.enqueue_many([call] * 15)
        await settled(sql)
        await advance_clock(minutes=minutes)
    [told] = await drill.judge()
    assert told["title"] == "deliver keeps snoozing for key hook:acme: “429 from the endpoint”"
    assert await drill.jobs_behind(told) == {each.id for each in sent}


async def test_only_a_type_whose_producer_has_stopped_is_named(drill, yard, sql):
    # With no week on record, a type that stops on a Friday's half hour may only be keeping the weekend.
    last = await sql.fetchval("SELECT date_part('minute', jobyard.clock())::integer % 30 + 15")
    await ran(sql, "import", 2 * DAYS, last, jobs=1)
    await ran(sql, "paused.schedule", 2 * DAYS, last, jobs=1, produced=False)
    await ran(sql, "always.slow", 90, took=60, queue="slow")
    await ran(sql, "always.flaky", 90, jobs=7, errors=3, queue="flaky")
    await ran(sql, "polls", 90, jobs=2, snoozes=8)
    await ran(sql, "first.deploy", 3, took=5, release="v2")
    await fold(sql)
    [told] = await drill.judge()
    assert (told["title"], told["queue"]) == ("import has stopped arriving", "default")

    await sql.execute("INSERT INTO jobyard.queue (name) VALUES ('upstream') ON CONFLICT DO NOTHING")
    await sql.execute(
        "INSERT INTO jobyard.pause VALUES ('queue', 'upstream', now() - $1::interval)", seconds(60 * last)
    )
    assert {(it["cause"], it["status"]) for it in await drill.judge()} == {
        ("arrivals_stopped", "resolved"),
        ("paused", "firing"),
    }
    last_one, _ = await yard.enqueue_many([Call.named("import"), charge.bind()])
    assert await drill.jobs_behind(told) == {last_one.id}


async def test_a_quiet_system_a_first_deploy_and_an_always_slow_type_raise_nothing(drill, yard, sql, start_worker):
    await ran(sql, "charge", 180, 5, release=None)
    await ran(sql, "charge", 4)
    await ran(sql, "always.slow", 180, jobs=1, took=600, queue="slow")
    await fold(sql)
    await start_worker(charge, release="v1")
    await reaches(yard, await yard.enqueue(charge.bind()), "completed")
    assert await drill.judge() == []
    assert "All healthy" in (await drill.http.get("/")).text


async def test_a_nightly_burst_raises_nothing_unless_it_is_new(drill, sql):
    for name, nights in (("nightly", (0, 1, 2)), ("sudden", (0,))):
        await ran(sql, name, 2 * DAYS + 120, jobs=2)
        for night in nights:
            await ran(sql, name, night * DAYS + 14, night * DAYS, jobs=200)
    await fold(sql)
    [told] = await drill.judge()
    assert (told["cause"], told["job_type"]) == ("arrivals_rose", "sudden")
    assert "nightly" not in told["text"]
