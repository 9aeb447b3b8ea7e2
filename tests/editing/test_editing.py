"""Editing a job's arguments in place."""

import asyncio
import json
from datetime import timedelta
from decimal import Decimal

import pydantic

from jobyard import Discard, Unique, chain, job
from tests.operations.scenes import bury, echo, failed_batch, hold
from tests.support import eventually, reaches

LATER = timedelta(hours=1)


@job("post", queue="books")
async def post(ctx, amount: int, api_token: str = ""):
    if amount < 0:
        raise Discard("negative")
    return amount, api_token == "hunter2hunter2"


@job("pay", unique=Unique(period=timedelta(days=1)))
async def pay(ctx, amount: Decimal, note: str = ""):
    pass


class Order(pydantic.BaseModel):
    id: int


@job("bill", unique=True)
async def bill(ctx, order: Order):
    pass


async def stored(sql, job_id, column="args"):
    return await sql.fetchval(f"SELECT {column}::text FROM jobyard.any_job WHERE id = $1", job_id)


async def test_a_mended_dead_letter_keeps_its_id_its_turn_and_its_workflow(yard, start_worker, visit, run):
    await start_worker(post)
    grouped = {"group": "ledger", "lock_on_failure": True}
    flow = await yard.enqueue(chain(post.bind(-5, "hunter2hunter2").options(**grouped), post.bind(2)))
    culprit = (await yard.get_workflow(flow.id)).steps[1].job_id
    await reaches(yard, culprit, "discarded")
    behind = await yard.enqueue(post.bind(1).options(**grouped))

    assert f"/jobs/{culprit}/edit" in (await visit(f"/jobs/{culprit}")).text
    form = await visit(f"/jobs/{culprit}/edit")
    assert "It keeps its group 'ledger'" in form.text
    typed = form.changed("-5", '"five"', "}", " " * 5000 + "}")
    form = await form.press("Save and retry", args=typed, reason="sign")
    assert form.problem == "The arguments do not fit post: amount must be a whole number."
    assert (form.fields["args"], form.fields["reason"]) == (typed.replace("\n", "\r\n"), "sign")

    mended = form.changed('"five"', "5", "\r", "")
    pages = await asyncio.gather(*(form.press("Save and retry", args=mended) for _ in range(2)))
    assert [page.path for page in pages] == [f"/jobs/{culprit}"] * 2
    done, next_one = await reaches(yard, culprit, "completed"), await reaches(yard, behind, "completed")
    assert (done.result, done.finished_at <= next_one.finished_at) == ([5, True], True)
    await yard.result(flow.id, timeout=timedelta(seconds=30))
    assert "sent already" in (await form.press("Save and retry", args=mended)).text

    [entry] = json.loads((await run("audit", "--json")).stdout)["items"]
    assert (entry["action"], entry["reason"], entry["detail"]["fields"]) == ("job.edit", "sign", "amount")
    page, trail = await visit(f"/jobs/{culprit}"), await visit("/audit")
    assert all(words in page.text for words in ("Edited and retried by", "Changed amount."))
    assert "hunter" not in form.text + page.text + trail.text
    assert "Run it again as a copy" in (await visit(f"/jobs/{culprit}/edit")).text


async def test_an_edit_spares_what_has_happened_since_its_form_was_drawn(yard, sql, start_worker, visit, run):
    [dead] = await bury(yard, sql, [echo.bind(1)])
    form = await visit(f"/jobs/{dead}/edit")
    assert "No live worker knows echo" in form.text
    await run("jobs", "edit", dead, "--set", "value=2", "--no-retry")
    form = await form.press("Save and retry", args='{"value": 3}')
    assert (form.status, json.loads(form.fields["args"]), '{"value": 3}' in form.text) == (409, {"value": 2}, True)

    await sql.execute("UPDATE jobyard.live_job SET finished_at = jobyard.clock()")  # It has failed again.
    form = await form.press("Save and retry", args='{"value": 4}')
    assert ("since you looked" in form.problem, await stored(sql, dead)) == (True, '{"value":2}')
    assert "stays a dead letter" in (await form.press("Only save")).text
    assert (await stored(sql, dead), await stored(sql, dead, "state")) == ('{"value":4}', "discarded")

    waiting = await yard.enqueue(hold.bind())
    form = await visit(f"/jobs/{waiting.id}/edit")
    await start_worker(hold)
    await reaches(yard, waiting, "active")
    assert "has claimed the job" in (await form.press("Save", args='{"a": 1}')).problem


async def test_a_claim_or_a_replacement_that_commits_while_the_edit_waits_wins(yard, sql, connect, run):
    other = await connect()
    claim = "state = 'active', worker_id = 1, claim = 1, claimed_at = now()"
    for change, words in {"args = '{\"value\": 9}'": "since you looked", claim: "has claimed"}.items():
        sent = await yard.enqueue(echo.bind(1))
        async with other.transaction():
            await other.execute(f"UPDATE jobyard.live_job SET {change} WHERE id = $1", sent.id)
            edit = asyncio.create_task(run("jobs", "edit", sent.id, "--set", "value=2", exits=1))
            await eventually(lambda: sql.fetchval("SELECT count(*) FROM pg_locks WHERE NOT granted"))
        assert (words in (await edit).stderr, "2" in await stored(sql, sent.id)) == (True, False)
    assert await sql.fetchval("SELECT count(*) FROM jobyard.audit") == 0


async def test_a_failure_callback_is_asked_about_and_a_cancelled_workflow_is_final(yard, sql, visit, run):
    _, member = await failed_batch(yard, sql)
    assert "--despite-callback" in (await run("jobs", "edit", member, "--set", "value=1", exits=1)).stderr
    form = await (await visit(f"/jobs/{member}/edit")).press("Save and retry", args='{"value": 1}')
    assert ("failure callback refund" in form.problem, await stored(sql, member)) == (True, '{"value":"parcel"}')
    assert "due now" in (await form.press("Save and retry", despite_callback="on")).text

    flow, member = await failed_batch(yard, sql)
    await yard.cancel_workflow(flow)
    refusal = await run("jobs", "edit", member, "--set", "value=1", "--despite-callback", exits=1)
    assert "cancelled workflow" in refusal.stderr


async def test_a_unique_key_follows_the_arguments(yard, sql, start_worker, run):
    await start_worker(pay, bill)
    paid = await yard.enqueue(pay.bind(Decimal(3)))
    await reaches(yard, paid, "completed")
    sent, twin = [await yard.enqueue(pay.bind(Decimal(n), "x").options(delay=LATER)) for n in (1, 2)]
    for other, args in {twin.id: '{"amount": "2.0", "note": "x"}', paid.id: '{"amount": 3, "note": ""}'}.items():
        assert f"duplicate of job {other}" in (await run("jobs", "edit", sent.id, args, exits=1)).stderr
    assert "made anew" in (await run("jobs", "edit", sent.id, '{"amount": "4.50", "note": ""}')).stderr
    assert (await yard.get(sent.id)).state == "scheduled"
    assert not (await yard.enqueue(pay.bind(Decimal(1), "x"))).duplicate
    assert (await yard.enqueue(pay.bind(Decimal("4.5")))).id == sent.id
    await yard.retry(sent.id)
    await reaches(yard, sent, "completed")
    assert (await yard.enqueue(pay.bind(Decimal("4.5")))).id == sent.id
    await run("jobs", "edit", twin.id, '{"amount": "4.5"}', "--despite-duplicate")

    # A model's job is written under one more key, which says what fields are set.
    call = bill.bind(Order(id=1)).options(delay=LATER)
    sent = await yard.enqueue(call)
    await run("jobs", "edit", sent.id, "--set", "order.id=2")
    assert (await yard.enqueue(bill.bind(Order(id=2)))).id == sent.id != (await yard.enqueue(call)).id

    for unique, words, key in (("own", "its own unique key", "key:own"), (Unique(args=["value"]), "loses its", None)):
        call = echo.bind(1, "t").options(unique=unique)
        sent = await yard.enqueue(call)
        assert words in (await run("jobs", "edit", sent.id, "--set", "value=2")).stderr
        assert (await stored(sql, sent.id, "unique_key"), (await yard.enqueue(call)).duplicate) == (key, bool(key))


async def test_a_job_from_http_keeps_its_list_and_gets_its_new_key(http, sql, start_worker, run):
    async def push(amount):
        options = {"queue": "books", "delay": "PT1H", "unique": {"keys": ["args"], "on_conflict": "ignore"}}
        reply = await http.post("/ojs/v1/jobs", json={"type": "post", "args": [{"amount": amount}], "options": options})
        return reply.json()["job"]

    await start_worker(post)
    sent = await push(1)
    assert "amount must be a whole" in (await run("jobs", "edit", sent["id"], '[{"amount": "x"}]', exits=1)).stderr
    lapsed = "INSERT INTO jobyard.doubtful_attempt (job_id, claim, worker_id, noted_at) VALUES ($1, 1, 1, now())"
    await sql.execute(lapsed, sent["id"])
    assert "never answered" in (await run("jobs", "edit", sent["id"], "--set", "[0].amount=2", exits=1)).stderr
    await run("jobs", "edit", sent["id"], "--set", "[0].amount=2", "--despite-late")
    again = await push(2)
    assert (again["id"], again["args"], (await push(1))["id"] != sent["id"]) == (sent["id"], [{"amount": 2}], True)


async def test_a_job_with_checkpoints_gets_other_arguments_only_on_the_operators_word(yard, sql, run, visit):
    sent = await yard.enqueue(echo.bind(1, "t"))
    form = await visit(f"/jobs/{sent.id}/edit")
    await sql.execute("""
        INSERT INTO jobyard.checkpoint (job_id, number, started_at, name, kind, state, value)
        SELECT id, 1, now(), 'charge', 'run', 'completed', '1' FROM jobyard.live_job;
        UPDATE jobyard.live_job SET saved = '7'""")
    asked = await form.press("Save", args=form.changed('"value": 1', '"value": 2'))
    assert (asked.status, "run a copy" in asked.problem, 'name="despite_checkpoints"' in asked.text) == (
        400,
        True,
        True,
    )
    assert "pass --despite-checkpoints" in (await run("jobs", "edit", sent.id, "--set", "value=3", exits=1)).stderr
    await run("jobs", "edit", sent.id, "--forget-saved")
    assert (await yard.get(sent.id)).args["value"] == 1

    await asked.press("Save", despite_checkpoints="on")
    assert (await yard.get(sent.id)).args["value"] == 2
    await run("jobs", "edit", sent.id, "--set", "value=3", "--despite-checkpoints")
    assert ((await yard.get(sent.id)).args["value"], len(await yard.checkpoints(sent.id))) == (3, 1)


async def test_unfit_flags_go_and_saved_state_stays_unless_it_is_dropped(yard, sql, run):
    sent = await yard.enqueue(echo.bind([1, 2, 3], "hunter2hunter2").options(flags=["slow"]))
    await sql.execute("UPDATE jobyard.live_job SET flags = flags || '{jobyard-unfit:1}', saved = '7'")
    printed = (await run("jobs", "edit", sent.id, "--print")).stdout
    edited = await run("jobs", "edit", sent.id, "-", "--unset", "value[0]", "--unset", "value[1]", stdin=printed)
    assert ("--forget-saved" in edited.stderr, "hunter" in printed + edited.output) == (True, False)
    info = await yard.get(sent.id)
    assert (info.args, info.flags) == ({"value": [3], "api_token": "hunter2hunter2"}, ("slow",))
    assert await stored(sql, sent.id, "saved") == "7"
    for cause, words in {
        "as they were": ["--set", "value=[3]"],
        "needs its quotes": ["--set", "value=three"],
        "no field value[4]": ["--set", "value[4]=1"],
        "no field valeu": ["--unset", "valeu"],
    }.items():
        assert cause in (await run("jobs", "edit", sent.id, *words, exits=1)).stderr
    await run("jobs", "edit", sent.id, "--forget-saved")
    assert await stored(sql, sent.id, "saved") is None
