"""Nothing of a cancelled workflow starts, and no retry passes over a failure callback in silence."""

import asyncio
import re

import pytest

from jobyard import CallbackRan, JobFailed, WrongState, batch, chain
from jobyard.operations.criteria import DeadCriteria
from jobyard.operations.selection import count_bulk
from jobyard.store import bulk
from tests.cli.test_operator_commands import run
from tests.operations.scenes import bury, echo, fail, fail_for_good, failed_batch, refund
from tests.operations.test_bulk import by, carry_out, drive, skips
from tests.support import PATIENCE, buffers, eventually, seconds
from tests.web.serving import http, server

__all__ = ["by", "http", "run", "server"]

LOCKING = {"group": "g", "lock_on_failure": True}


async def every_way_is_refused(yard, run, http, flow, step, words):
    for retry in (lambda: yard.retry(step), lambda: yard.retry_group("g")):
        with pytest.raises(WrongState, match=words):
            await retry()
    for command in (
        ("jobs", "retry", step, "--yes"),
        ("dead", "retry", step, "--yes"),
        ("groups", "retry", "g"),
        ("workflows", "retry", flow),
        ("jobs", "retry", "--all", "--yes"),
        ("dead", "retry", "--all", "--yes", "--trial"),
    ):
        assert re.search(words, await run(*command, exits=1)), command
    for path in (f"/admin/jobs/{step}/retry", f"/dead-letter/{step}/retry"):
        reply = await http.post(f"/ojs/v1{path}")
        assert (reply.status_code, bool(re.search(words, reply.text))) == (409, True), path
    reply = (await http.post("/ojs/v1/admin/dead-letter/retry", json={"confirm": True})).json()
    assert (reply["succeeded"], reply["failed"]) == (0, 1)
    for path in (
        f"/jobs/{step}/retry",
        f"/groups/retry?key=g&culprit={step}",
        f"/workflows/{flow}/retry",
        f"/dead-letters/retry?id={step}",
        "/dead-letters/retry?every=yes&locks=yes",
        "/bulk/jobs?action=retry&every=yes&state=discarded",
    ):
        assert re.search(words, (await http.post(path)).text), path
    assert (await yard.get(step)).dead_letter


async def test_no_way_to_retry_starts_a_step_of_a_cancelled_workflow(yard, sql, run, http):
    flow, step = await failed_batch(yard, sql, **LOCKING)
    await yard.cancel_workflow(flow)
    await every_way_is_refused(yard, run, http, flow, step, "cancelled workflow|workflow was cancelled|It is cancelled")
    for page in (f"/jobs/{step}", "/groups?key=g"):
        assert "cannot be retried" in (await http.get(page)).text
    await sql.execute("DELETE FROM jobyard.workflow; DELETE FROM jobyard.workflow_step")  # as retention does
    with pytest.raises(WrongState, match="cancelled workflow"):
        await yard.retry(step, despite_callback=True)


async def test_every_way_to_retry_names_the_failure_callback(yard, sql, run, http):
    flow, step = await failed_batch(yard, sql, **LOCKING)
    await every_way_is_refused(yard, run, http, flow, step, "echo failed, and the failure callback refund")

    insisting = {"despite_callback": True}
    for retry in (
        lambda: yard.retry_group("g", **insisting),
        lambda: run("workflows", "retry", flow, "--despite-callback"),
        lambda: run("dead", "retry", "--all", "--yes", "--despite-callback"),
        lambda: http.post(f"/ojs/v1/dead-letter/{step}/retry", json=insisting),
        lambda: http.post("/ojs/v1/admin/jobs/bulk/retry", json={"confirm": True, **insisting}),
        lambda: http.post(f"/groups/retry?key=g&culprit={step}&confirmed=yes"),
    ):
        await retry()
        assert (await yard.get(step)).state == "available"
        await fail_for_good(sql, [step])


@pytest.mark.parametrize("first", ["cancel_workflow", "catch_up_workflow"])
async def test_a_retry_sees_the_cancel_or_the_callback_that_it_raced_with(yard, sql, connect, first):
    flow = await yard.enqueue(batch(echo.bind(), on_failure=refund.bind()))
    step = (await yard.get_workflow(flow.id)).steps[2].job_id
    await fail_for_good(sql, [step])
    rival = await connect()
    async with rival.transaction():
        await rival.execute(f"SELECT jobyard.{first}($1)", flow.id)
        retry = asyncio.create_task(yard.retry(step))
        waiting = "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE $1 = ANY (pg_blocking_pids(pid)))"
        await eventually(lambda: sql.fetchval(waiting, rival.get_server_pid()))
    with pytest.raises(WrongState):
        await retry
    assert (await yard.get(step)).dead_letter


async def test_a_bulk_retry_skips_such_steps_also_if_they_became_so_after_the_count(by, pool, yard, sql):
    [plain] = await bury(yard, sql, [echo.bind()])
    (_, refunded), (flow, cancelled) = await failed_batch(yard, sql), await failed_batch(yard, sql)
    counted = await count_bulk(pool, "retry", DeadCriteria())
    assert (counted.title, counted.examples.sample) == ("Retry 1 dead letter", [plain])
    await yard.cancel_workflow(flow)
    report = await carry_out(by, counted)
    assert (report.changed, skips(report)) == (1, {"callback_ran": {refunded}, "workflow_cancelled": {cancelled}})

    counted = await count_bulk(pool, "retry", DeadCriteria())
    await bulk.start(by, counted.id, despite_callback=True)
    assert (await drive(pool, counted)).outcome == "Retried 1 dead letter. Skipped 1: its workflow was cancelled."


async def test_only_a_callback_that_answered_the_step_stands_in_its_way(yard, sql, start_worker):
    async def failed(flow):
        sent = await yard.enqueue(flow)
        with pytest.raises(JobFailed):
            await yard.result(sent.id, timeout=seconds(PATIENCE))
        return [step.job_id for step in (await yard.get_workflow(sent.id)).steps if step.job_id]

    worker = await start_worker(echo, fail, refund)
    _, deep, callback = await failed(batch(batch(chain(echo.bind(), fail.bind())), on_failure=chain(refund.bind())))
    member, failed_callback = await failed(batch(fail.bind(), on_failure=fail.bind()))
    *_, later = await failed(chain(batch(echo.bind(), on_failure=refund.bind()), fail.bind()))
    worker.stop()
    await worker.task

    with pytest.raises(CallbackRan, match=rf"refund \(…{callback.hex[-8:]}\) has already run.*despite_callback=True"):
        await yard.retry(deep)
    with pytest.raises(CallbackRan, match="has run, and failed"):
        await yard.retry(member)
    await yard.retry(failed_callback), await yard.retry(later)

    flow, step = await failed_batch(yard, sql)
    await yard.cancel((await yard.get_workflow(flow)).steps[-1].job_id)  # before it ran
    await sql.execute("SELECT jobyard.catch_up_workflow($1)", flow)
    await yard.retry(step)


async def test_finding_a_callback_costs_the_same_in_a_wide_batch(yard, sql):
    flow = await yard.enqueue(
        batch([echo.bind() for _ in range(1500)], **dict.fromkeys(["on_success", "on_failure"], refund.bind()))
    )
    await fail_for_good(sql, await sql.fetchval("SELECT array_agg(id) FROM jobyard.live_job WHERE type = 'echo'"))
    await sql.execute("SELECT jobyard.catch_up_workflow($1)", flow.id)
    await sql.execute("ANALYZE jobyard.workflow_step")
    looks = "SELECT count(jobyard.retry_obstacle($1, n)) FROM generate_series(2, 101) n"
    assert await sql.fetchval(looks, flow.id) == 100
    assert await buffers(sql, looks, flow.id) < 100 * 30


async def test_cancelling_a_waiting_failure_callback_spares_the_success_path(yard, start_worker):
    members = batch(echo.bind(), on_failure=refund.bind(), on_success=echo.bind())
    sent = await yard.enqueue(chain(members, echo.bind("last")))
    await yard.cancel(next(s.job_id for s in (await yard.get_workflow(sent.id)).steps if s.type == "refund"))
    await start_worker(echo, refund)
    assert (await yard.result(sent.id, timeout=seconds(PATIENCE)))["value"] == "last"


async def test_cancelling_a_backlog_names_the_steps_that_it_ends_and_takes_no_others(yard, sql, run, http):
    in_line = echo.bind().options(group="g")
    await yard.enqueue(in_line)
    await sql.execute("SELECT jobyard.pass_turns('{g}')")
    late = await yard.enqueue(chain(echo.bind(), in_line))
    plain = await yard.enqueue(in_line)
    assert "It ends" not in (await http.post("/groups/cancel-backlog?key=g")).text
    up_to = await sql.fetchval("SELECT max(seq) FROM jobyard.live_job")

    await yard.cancel(plain.id)
    await sql.execute("SELECT jobyard.note_steps(ARRAY[($1, 1, 'completed', NULL)::jobyard.step_change])", late.id)
    await sql.execute("SELECT jobyard.catch_up_workflow($1)", late.id)
    stale = await http.post(f"/groups/cancel-backlog?key=g&confirmed=yes&up_to={up_to}&most=1&steps=0")
    assert "nothing was changed" in stale.text
    for question in (
        (await http.post("/groups/cancel-backlog?key=g")).text,
        await run("groups", "cancel-backlog", "g", exits=1),
    ):
        assert "It ends 1 workflow step for good" in question
