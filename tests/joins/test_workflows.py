"""A whole workflow's unique key, tenant and schedule."""

import asyncio
from datetime import timedelta

import asyncpg
import pytest

from jobyard import DuplicateJob, InvalidInput, Unique, WrongState, batch, chain, every, parallel
from jobyard.operations.jobs import get_job_detail
from jobyard.operations.waiting import why_waiting
from jobyard.store import schedules
from jobyard.upkeep.scheduler import Scheduler
from jobyard.worker.follow_ups import checked_follow_up
from jobyard.workflow import calls_in
from tests.cli.test_operator_commands import run
from tests.joins.stage import task
from tests.support import eventually
from tests.web.serving import http, server

__all__ = ["http", "run", "server"]

HOUR = timedelta(hours=1)


def two_steps(**options):
    return chain(task.bind("a"), task.bind("b"), **options)


def test_a_call_that_would_silently_run_twice_is_refused():
    fetch, alert = task.bind("fetch"), task.bind("alert")
    for make in (
        lambda: parallel([fetch] * 2),
        lambda: parallel(chain(fetch, task.bind("a"), tags=["copies"]), chain(fetch, task.bind("b"), tenant="copies")),
        lambda: batch(fetch, on_success=chain(fetch)),
        lambda: chain([two_steps()] * 2),
    ):
        with pytest.raises(InvalidInput, match="One call to task is in this workflow twice"):
            make()
    guarded = parallel(batch(task.bind("same"), on_failure=alert) for _ in range(2))
    assert [call.args["name"] for call in calls_in(guarded)] == ["same", "alert"] * 2


def test_a_workflow_s_tenant_goes_to_each_job_that_names_none():
    own, nobody = task.bind("a").options(tenant="own"), task.bind("b").options(tenant=None)
    flow = batch(own, nobody, two_steps(tenant="inner"), on_failure=task.bind("c"), tenant="acme")
    assert [call.effective_options["tenant"] for call in calls_in(flow)] == ["own", None, "inner", "inner", "acme"]


def test_options_that_a_workflow_cannot_honour_are_refused():
    for make, words in (
        (lambda: two_steps(unique=True), "give it a key"),
        (lambda: two_steps(unique=Unique("k", on_conflict="replace")), "on_conflict"),
        (lambda: parallel(two_steps(unique="k")), "outermost"),
        (lambda: two_steps(queue="q"), "option of a chain"),
        (lambda: checked_follow_up(two_steps(unique=Unique("k", on_conflict="reject"))), "follow-up"),
        (lambda: every("s", HOUR, parallel([])), "no job"),
        (lambda: every("s", HOUR, chain(task.bind("a"), task.bind("b").options(delay=HOUR))), "delay"),
    ):
        with pytest.raises(InvalidInput, match=words):
            make()


async def test_no_second_workflow_starts_while_one_with_its_key_is_unfinished(stage, yard, sql, http, advance_clock):
    flow = two_steps(unique="order:1")
    first, job, twin, again = await yard.enqueue_many([flow, *[task.bind("j").options(unique="order:1")] * 2, flow])
    assert [each.duplicate for each in (first, job, twin, again)] == [False, False, True, True]
    assert (again.id, twin.id) == (first.id, job.id)
    async with sql.transaction():
        with pytest.raises(DuplicateJob, match=f"Workflow {first.id}"):
            await yard.enqueue_many(
                [task.bind("x"), two_steps(unique=Unique("order:1", on_conflict="reject"))], conn=sql
            )
        assert await sql.fetchval("SELECT count(*) FROM jobyard.live_job") == 3

    await stage.fail("a")
    body = {"type": "chain", "steps": [{"type": "task", "args": []}], "unique": {"key": "order:1"}}
    assert (await http.post("/ojs/v1/workflows", json=body)).status_code == 409
    body["unique"]["on_conflict"] = "ignore"
    reply = await http.post("/ojs/v1/workflows", json=body)
    assert (reply.status_code, reply.json()["id"], reply.json()["deduplicated"]) == (200, str(first.id), True)
    assert (await http.post("/ojs/v1/workflows", json={"type": "chain", "steps": [body]})).status_code == 400

    with pytest.raises(asyncpg.SerializationError):  # noqa: PT012
        async with sql.transaction(isolation="repeatable_read"):
            await sql.execute("SELECT 1")
            assert len(await yard.cancel_by_key("order:1")) == 2
            await yard.enqueue(flow, conn=sql)
    weekly = two_steps(unique=Unique("order:1", period=timedelta(days=30)))
    second = await yard.enqueue(weekly)
    assert not second.duplicate
    for name in "ab":
        await stage.complete(name)
    await advance_clock(days=29)
    await sql.execute("SELECT jobyard.prune_workflows(), jobyard.prune_unique_keys()")
    assert (await yard.enqueue(weekly)).id == second.id
    assert not (await yard.enqueue(flow)).duplicate


@pytest.fixture
def tick(stage, pool, advance_clock):
    scheduler = Scheduler(pool)

    async def caught_up():
        await scheduler.step()
        return scheduler.caught_up

    async def fire():
        """An hour passes. Returns the states of the runs, oldest first."""
        await eventually(caught_up)
        await advance_clock(hours=1)
        await eventually(caught_up)
        await stage.upkeep()
        return await runs(stage)

    return fire


async def runs(stage):
    return [each.state for each in reversed((await stage.yard.schedules.get("import")).runs)]


async def test_a_tick_is_skipped_while_any_of_a_workflow_can_run(stage, yard, sql, tick, http, run, advance_clock):
    flow = batch(two_steps(), on_failure=task.bind("alert"), tenant="acme")
    await yard.schedules.save(every("import", HOUR, flow, tags=["nightly"], expires_after=5 * HOUR))
    assert await tick() == ["active"]
    step, alert = await stage.row("b"), await stage.row("alert")
    assert (step["schedule"], step["tenant"], step["tags"]) == ("import", "acme", ["nightly"])
    assert "intended_at" in step["options"]
    assert (step["expires_at"] is None, alert["expires_at"] is None) == (False, True)
    await stage.complete("a")
    assert await tick() == ["active"]
    with pytest.raises(WrongState, match="skips a run"):
        await yard.schedules.run("import")

    await stage.join("b", "more", task.bind("joined"))
    await stage.fail("b")
    await stage.complete("alert")
    assert await tick() == ["active"], "What a step has joined is still running."
    await stage.complete("joined")
    assert await runs(stage) == ["discarded"]

    sent = await yard.schedules.run("import")
    for page in ("/schedules", "/schedules?name=import"):
        text = (await http.get(page)).text
        assert (f"/workflows/{sent.id}" in text, "atch of 3 jobs" in text) == (True, True)
    assert "Workflow: batch of 3 jobs" in await run("schedules", "show", "import")
    for name in "ab":
        await stage.complete(name)
    await advance_clock(days=30)
    await sql.execute("SELECT jobyard.prune_workflows()")
    kept = await yard.schedules.get("import")
    assert [(each.state, each.kept) for each in kept.runs] == [("completed", False), ("discarded", True)]
    assert kept.last_success_at


async def test_queued_workflows_run_one_at_a_time_in_order(stage, yard, sql, pool, tick, connect, http):
    await yard.schedules.save(every("import", HOUR, chain(task.bind("a")), overlap="queue"))
    await tick()
    claim = await stage.claim("a")
    await sql.execute("SELECT jobyard.complete_jobs(1, $1, '{0}', '{0}', '{}', '{}', '{}')", [claim])
    other = await connect()
    async with other.transaction():  # The first ends while the second is being made.
        await other.execute("SELECT jobyard.run_schedule('import', jobyard.new_id(), NULL)")
        await stage.upkeep()
    await stage.upkeep()
    assert await runs(stage) == ["completed", "active"]

    claim = await stage.claim("a")
    third, fourth = [await yard.schedules.run("import") for _ in range(2)]
    assert "earlier runs" in (await why_waiting(pool, await get_job_detail(pool, await stage.id("a")))).sentence
    assert f"/workflows/{third.id}" in (await http.get(f"/workflows/{fourth.id}")).text
    await yard.cancel_workflow(third.id)
    await stage.upkeep()
    assert await runs(stage) == ["completed", "active", "cancelled", "pending"]
    await yard.schedules.delete("import")
    await sql.execute("SELECT jobyard.complete_jobs(1, $1, '{0}', '{0}', '{}', '{}', '{}')", [claim])
    await stage.upkeep()
    assert await stage.states("a") == ["available"]


async def test_a_queued_workflow_starts_if_the_earlier_one_ends_just_after_its_first_look(
    stage, yard, sql, tick, connect
):
    await yard.schedules.save(every("import", HOUR, chain(task.bind("a")), overlap="queue"))
    await tick()
    await sql.execute("""
        ALTER FUNCTION jobyard.start_workflows RENAME TO started;
        CREATE FUNCTION jobyard.start_workflows(flows json, left_out uuid[] DEFAULT NULL) RETURNS void
        LANGUAGE sql SET lock_timeout = 0 AS $$
            SELECT jobyard.started(flows); SELECT pg_advisory_xact_lock(7) $$;
        SELECT pg_advisory_lock(7)""")
    claim, other = await stage.claim("a"), await connect()
    second = asyncio.create_task(other.execute("SELECT jobyard.run_schedule('import', jobyard.new_id(), NULL)"))
    await eventually(lambda: sql.fetchval("SELECT pg_blocking_pids($1) <> '{}'", other.get_server_pid()))
    await sql.execute("SELECT jobyard.complete_jobs(1, $1, '{0}', '{0}', '{}', '{}', '{}')", [claim])
    await stage.upkeep()
    await sql.execute("SELECT pg_advisory_unlock(7)")
    await second
    await stage.upkeep()
    assert await runs(stage) == ["completed", "active"]


async def test_a_tick_that_cancels_a_workflow_starts_once_its_jobs_have_stopped(stage, yard, sql, tick):
    await yard.schedules.save(every("import", HOUR, two_steps(), overlap="cancel"))
    await tick()
    claim = await stage.claim("a")
    assert await tick() == ["active", "pending"]
    assert await tick() == ["active", "cancelled", "pending"]
    await sql.execute("SELECT jobyard.complete_jobs(1, $1, '{0}', '{0}', '{}', '{}', '{}')", [claim])
    await stage.upkeep()
    assert await runs(stage) == ["cancelled", "cancelled", "active"]

    await stage.fail("a")
    await yard.retry(await stage.id("a"))
    assert (await tick())[2:] == ["active", "pending"], "No tick cancels what an operator has retried."


async def test_a_tick_is_skipped_while_what_a_failed_run_has_joined_goes_on(stage, yard, tick):
    await yard.schedules.save(every("import", HOUR, task.bind("import")))
    await tick()
    await stage.join("import", "parts", task.bind("a"))
    await stage.settle("import", "failed", delay=86400)
    assert await tick() == ["retryable"]
    await yard.retry(await stage.id("import"))
    await stage.fail("import")
    assert await tick() == ["discarded"]
    await stage.complete("a")
    assert await tick() == ["discarded", "available"]


async def test_an_interval_counts_from_the_end_of_a_whole_workflow(stage, yard, tick):
    await yard.schedules.save(every("import", HOUR, two_steps(), since="finish", overlap="allow"))
    await tick()
    await stage.complete("a")
    assert await tick() == ["active"]
    await stage.complete("b")
    info = await yard.schedules.get("import")
    assert info.next_at == info.runs[0].finished_at + HOUR


async def test_a_workflow_in_code_is_the_same_schedule_at_each_start(pool, sql):
    digests = []
    for flow in (two_steps(), two_steps(), chain(task.bind("a"), task.bind("c"))):
        await schedules.declare(pool, 1, [schedules.define(every("import", HOUR, flow), "nightly")])
        digests.append(await sql.fetchval("SELECT digest FROM jobyard.schedule"))
    assert digests[0] == digests[1] != digests[2]
    assert await sql.fetchval("SELECT workflow -> 'jobs' -> 1 ->> 'queue' FROM jobyard.schedule") == "nightly"


async def test_a_request_never_replaces_the_arguments_of_a_job_that_is_partway(stage, yard):
    debounce = Unique("k", on_conflict="replace")
    first = await yard.enqueue(task.bind("order").options(unique=debounce))
    await stage.join("order", "parts", task.bind("a"))
    await stage.settle("order")
    assert (await yard.enqueue(task.bind("other").options(unique="k"))).id == first.id
    assert (await yard.enqueue(task.bind("other").options(unique=debounce))).outcome == "inserted"
