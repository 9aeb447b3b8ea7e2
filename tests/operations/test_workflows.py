"""Workflows as an operator sees them."""

from collections import Counter

import pytest

from jobyard import WrongState, batch, chain, parallel
from jobyard.operations.jobs import get_job_detail
from jobyard.operations.waiting import twin_of, why_waiting
from jobyard.operations.workflows import MOST_DRAWN, children, graph, list_workflows
from jobyard.store.audit import Operator
from jobyard.store.workflows import retry_workflow
from tests.operations.scenes import echo, fail, hold
from tests.support import eventually, reaches, seconds


def walk(step):
    return [step, *(inner for child in step.children for inner in walk(child))]


async def test_a_wide_graph_is_folded_around_what_failed_and_every_step_is_accounted_for(yard, pool, start_worker):
    members = [fail.bind() if n == 700 else echo.bind(n) for n in range(1000)]
    sent = await yard.enqueue(
        chain(*[echo.bind() for _ in range(12)], parallel(members), *[echo.bind() for _ in range(12)])
    )
    await start_worker(echo, fail)

    async def failed():
        return (await list_workflows(pool, state=" Failed")).items

    assert [workflow.id for workflow in await eventually(failed)] == [sent.id]
    top = await graph(pool, sent.id)
    assert [step.state for step in top.children] == ["completed"] * 2 + ["failed"] + ["waiting"] * 5
    assert top.folded == {"completed": 10, "waiting": 7}
    fan = top.children[2]
    assert (Counter(step.state for step in fan.children), fan.folded) == (
        {"failed": 1, "completed": 5},
        {"completed": 994},
    )
    assert [step.job.error.type for step in fan.children if step.job] == ["ValueError"]
    first = await children(pool, sent.id, fan.step, "completed", limit=600)
    rest = await children(pool, sent.id, fan.step, "completed", after=int(first.next), limit=600)
    assert (len({step.step for step in first.items + rest.items}), rest.next) == (999, None)


async def test_a_bushy_graph_is_cut_short_and_can_be_drawn_from_any_step(yard, pool):
    fans = (chain(parallel(chain(echo.bind() for _ in range(3)) for _ in range(6)) for _ in range(8)) for _ in range(6))
    sent = await yard.enqueue(parallel(fans))
    drawn = walk(await graph(pool, sent.id))
    assert MOST_DRAWN <= len(drawn) <= MOST_DRAWN + 8
    closed = next(step for step in drawn if step.kind == "chain" and not step.children)
    assert len((await graph(pool, sent.id, closed.step)).children) == sum(closed.folded.values()) == 3


async def test_a_step_names_the_step_or_the_dead_letter_that_holds_it(yard, pool, start_worker):
    members = batch(fail.bind(), hold.bind(), hold.bind(), on_success=echo.bind(), on_complete=echo.bind())
    sent = await yard.enqueue(chain(members, chain(echo.bind(), echo.bind())))
    await start_worker(echo, fail, hold)
    dead, running, _, on_success, on_complete, _, last = (
        s.job_id for s in walk(await graph(pool, sent.id)) if s.job_id
    )

    async def why(job_id):
        return await why_waiting(pool, await get_job_detail(pool, job_id))

    async def held():
        return (await why(last)).cause == "workflow_failed"

    await eventually(held)
    assert {(await why(job_id)).blocker for job_id in (on_success, last)} == {dead}
    wait = await why(on_complete)
    assert (wait.blocker, wait.sentence) == (
        running,
        "It waits for step 4 of its workflow, hold, and for 1 other step.",
    )


async def test_retrying_twice_retries_once_and_is_recorded(yard, sql, pool, start_worker):
    sent = await yard.enqueue(chain(fail.bind(), echo.bind()))
    worker = await start_worker(fail)
    dead = await reaches(yard, (await graph(pool, sent.id)).children[0].job_id, "discarded")
    worker.stop()
    await worker.task
    by = Operator(pool, "admin", "cli")
    assert await retry_workflow(by, sent.id) == [dead.id]
    with pytest.raises(WrongState, match="no failed step"):
        await retry_workflow(by, sent.id)
    assert [
        tuple(row)
        for row in await sql.fetch("SELECT action, job_ids FROM jobyard.audit JOIN jobyard.audit_jobs ON audit_id = id")
    ] == [("workflow.retry", [dead.id])]


async def test_a_job_says_when_another_has_its_unique_key(yard, pool):
    call = echo.bind().options(unique="sync-41", delay=seconds(600))
    first = await yard.enqueue(call)
    assert await twin_of(pool, await get_job_detail(pool, first.id)) is None
    await yard.cancel(first.id)
    second = await yard.enqueue(call)
    assert "If you retry this one, both run." in (await twin_of(pool, await get_job_detail(pool, first.id))).sentence
    await yard.retry(first.id)
    assert (await twin_of(pool, await get_job_detail(pool, second.id))).id == first.id
