"""Joins in the store, in chosen orders of events."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from jobyard import CallbackRan, InvalidInput, WrongState, batch, chain, parallel
from jobyard.store import joins
from tests.joins.stage import WORKER, task
from tests.support import buffers

WAITING = ("waiting", None)


def calls(*names):
    return [task.bind(name) for name in names]


async def test_a_join_makes_its_jobs_once_and_keeps_their_result(stage, yard, sql, pool, advance_clock):
    order = await yard.enqueue(task.bind("order").options(tenant="acme", tags=["order:1"]))
    flow = parallel(task.bind("a"), chain(calls("b", "c")), batch(task.bind("d"), on_success=task.bind("e")))
    first, second = [await stage.join("order", "parts", flow) for _ in range(2)]
    assert first == second
    assert first.state == "waiting"
    made = await sql.fetch("SELECT tenant, tags, parent_id FROM jobyard.live_job WHERE workflow_id IS NOT NULL")
    assert [tuple(row) for row in made] == [("acme", ["order:1"], order.id)] * 5

    late = joins.batch_to_join("late", task.bind("late"), None)
    with late.sending():
        assert await joins.start_join(pool, WORKER, 999, "late", late) is None
    assert await stage.row("late") is None

    await sql.execute("""SELECT jobyard.declare_secrets('{"task": [["result", "pin"], ["args", "name"]]}')""")
    for name in "abcde":
        assert await stage.checkpoint("parts") == WAITING
        await stage.complete(name, name.upper())
    await advance_clock(days=30)
    await sql.execute("SELECT jobyard.prune_workflows()")
    assert await sql.fetchval("SELECT count(*) FROM jobyard.workflow") == 0
    kept = await stage.join("order", "parts", flow)
    assert (kept.state, json.loads(kept.value)) == ("completed", ["A", "C", ["D"]])
    assert sorted(json.loads(kept.secrets), key=len) == [[[], "pin"], [[], [], "pin"]]

    assert (await stage.join("order", "none", parallel([])))[:2] == ("completed", "[]")
    await stage.join("order", "one", task.bind("f"))
    await stage.complete("f", 7)
    assert await stage.checkpoint("one") == ("completed", 7)

    await stage.join("order", "large", parallel(calls("g", "h")))
    for name in "gh":
        await stage.complete(name, "x" * 600_000)
    _, refusal = await stage.checkpoint("large")
    assert refusal["type"] == "CheckpointRefused"
    assert "have completed" in refusal["message"]


async def test_a_join_that_could_never_run_is_refused(stage, yard):
    await yard.enqueue(task.bind("order").options(group="g"))
    await stage.upkeep()
    await stage.join("order", "outer", task.bind("ship"))
    for parent in ("order", "ship"):
        with pytest.raises(InvalidInput, match='could never run: it is in the group "g"'):
            await stage.join(parent, "inner", chain(task.bind("x"), task.bind("y").options(group="g")))
    with pytest.raises(InvalidInput, match="unique"):
        await stage.join("order", "inner", task.bind("x").options(unique="key"))
    with pytest.raises(InvalidInput, match="Only a call or a workflow"):
        await stage.join("order", "inner", calls("x"))
    assert await stage.row("x") is None


async def nest(stage, **options):
    """An order waits for `ship`, which waits for `label`, which runs, and for `weigh`, which is ready."""
    await stage.yard.enqueue(task.bind("order").options(**options))
    outer = await stage.join("order", "outer", chain(calls("ship", "notify")))
    await stage.join("ship", "inner", parallel(calls("label", "weigh")))
    await stage.claim("label")
    for name in ("order", "ship"):
        await stage.settle(name)
    return outer.workflow_id


@pytest.mark.parametrize("end", ["cancel", "cancel while running", "delete", "expire", "cancel the outer workflow"])
async def test_the_end_of_a_job_cancels_what_it_joined_at_any_depth(stage, yard, sql, advance_clock, end):
    flow = await nest(stage, expires_at=datetime.now(UTC) + timedelta(hours=1))
    order = await stage.id("order")
    if end == "delete":
        await stage.fail("order")
        await yard.delete(order)
    elif end == "expire":
        await advance_clock(hours=2)
        await stage.upkeep()
    elif end == "cancel the outer workflow":
        await yard.cancel_workflow(flow)
    elif end == "cancel":
        await yard.cancel(order)
    else:
        await stage.claim("order")
        await yard.cancel(order)
        assert (await stage.join("order", "more", task.bind("more"))).workflow_id is await stage.row("more") is None
    assert await stage.states("ship", "notify", "weigh") == ["cancelled"] * 3
    assert (await stage.row("label"))["cancel_requested_at"]
    if end == "cancel the outer workflow":
        await advance_clock(days=30)
        await stage.upkeep()
        await sql.execute("SELECT jobyard.prune_workflows()")
        assert await stage.checkpoint("outer") == WAITING, "A job that was told to stop may still complete."
        await stage.complete("label")
        state, told = await stage.checkpoint("outer")
        assert state == "failed"
        assert "cancelled" in told["message"]


async def test_upkeep_waits_for_no_locked_row_and_loses_nothing_by_that(stage, yard, sql, connect):
    await nest(stage)
    other = await connect()
    async with other.transaction():
        await other.execute("SELECT FROM jobyard.live_job WHERE id = $1 FOR UPDATE", await stage.id("weigh"))
        await sql.execute("SELECT jobyard.abandon_joins($1)", [await stage.id("ship")])
        await sql.execute("SELECT jobyard.advance_workflows(NULL)")
        assert await stage.states("weigh") == ["available"]
    await stage.upkeep()
    assert await stage.states("weigh") == ["cancelled"]

    await sql.execute(
        "SELECT jobyard.complete_jobs($1, $2, '{0}', '{0}', '{}', '{}', '{}')", 1, [await stage.claim("label")]
    )
    async with other.transaction():
        await other.execute("SELECT FROM jobyard.checkpoint FOR UPDATE")
        await sql.execute("SELECT jobyard.advance_workflows(NULL)")
        assert await stage.checkpoint("inner") == WAITING
    await sql.execute("DELETE FROM jobyard.job_wakeup; SELECT jobyard.advance_workflows(NULL)")
    assert (await stage.checkpoint("inner"))[0] == "failed"
    assert await sql.fetchval("SELECT job_id FROM jobyard.job_wakeup") == await stage.id("ship")


async def test_a_failure_can_be_undone_until_the_handler_may_have_acted_on_it(stage, yard):
    await yard.enqueue(task.bind("order"))
    flow = chain(parallel(calls("a", "b")), task.bind("c"))
    await stage.join("order", "parcels", flow)
    await stage.settle("order")
    await stage.fail("a")
    assert await stage.checkpoint("parcels") == WAITING, "Its sibling has yet to end."
    await stage.complete("b")
    dead = await stage.id("a")
    state, told = await stage.checkpoint("parcels")
    assert state == "failed"
    assert str(dead) in told["message"]
    assert "OSError: no van" in told["message"]

    await yard.retry(dead)  # before the handler has heard
    assert await stage.checkpoint("parcels") == WAITING
    await stage.fail("a")

    assert (await stage.join("order", "parcels", flow)).state == "failed"
    with pytest.raises(CallbackRan, match=r"the job task \(….{8}\) that had joined it"):
        await yard.retry(dead)
    await stage.mark("parcels", "try_again")
    assert (await stage.join("order", "parcels", flow)).state == "waiting"
    assert await stage.states("a", "b", "c") == ["available", "completed", "pending"]

    await stage.fail("a", "crashed")
    await stage.mark("parcels", "try_again")
    assert (await stage.join("order", "parcels", flow)).state == "failed", "A person decides about a crash."

    await stage.mark("parcels", "acted_on")
    await stage.fail("order")
    with pytest.raises(CallbackRan):
        await yard.retry(dead)
    await yard.retry(dead, despite_callback=True)
    for name in "ac":
        await stage.complete(name)
    assert (await stage.checkpoint("parcels"))[0] == "failed"


async def test_a_refund_guards_the_dead_letters_of_joins_within_its_join(stage, yard):
    await nest(stage)
    await stage.fail("ship")
    await stage.complete("weigh")
    assert await stage.checkpoint("outer") == WAITING, "What the dead step joined is still running."
    await stage.fail("label")
    label = await stage.id("label")
    assert (await stage.checkpoint("outer"))[0] == "failed"

    await yard.retry(label)
    await stage.upkeep()
    assert await stage.checkpoint("outer") == WAITING
    await stage.fail("label")

    await stage.complete("order", "refunded")
    with pytest.raises(CallbackRan, match=(await stage.id("order")).hex[-8:]):
        await yard.retry(label)
    await yard.delete(await stage.id("ship"))
    with pytest.raises(WrongState, match="cancelled workflow"):
        await yard.retry(label, despite_callback=True)


async def test_a_join_costs_pages_in_line_with_its_width_and_not_with_the_joins_before_it(stage, yard, sql):
    await yard.enqueue(task.bind("order"))
    await sql.execute("ANALYZE")  # while all is empty

    async def cost(name, width):
        joined = await stage.join("order", name, parallel(chain(task.bind(name)) for _ in range(width)))
        await sql.execute(
            "WITH done AS (DELETE FROM jobyard.live_job WHERE workflow_id = $1 RETURNING step)"
            " INSERT INTO jobyard.step_event (workflow_id, step, state, result)"
            " SELECT $1, step, 'completed', '1' FROM done",
            joined.workflow_id,
        )
        pages = await buffers(sql, "SELECT jobyard.advance_workflows(NULL)")
        assert await stage.checkpoint(name) == ("completed", [1] * width)
        return pages

    _, narrow, wide, later = [await cost(*each) for each in (("warm", 5), ("a", 50), ("b", 500), ("c", 50))]
    assert wide < 20 * narrow
    assert later < 2 * narrow
