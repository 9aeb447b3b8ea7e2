"""What operators see of jobs that wait, and what they can do about it."""

import asyncio
import html
import re
from dataclasses import dataclass
from datetime import timedelta
from uuid import uuid4

import pytest

from jobyard import Discard, NotFound, Retry, Secret, WrongState, every, job, parallel
from jobyard.operations.cache import Cached
from jobyard.operations.checkpoints import PAGE
from jobyard.operations.jobs import get_job_detail
from jobyard.operations.snapshot import Snapshots
from jobyard.operations.verdicts import verdicts
from jobyard.operations.waiting import why_waiting
from jobyard.values.secret_names import MASK
from tests.cli.test_operator_commands import run
from tests.ojs.conftest import api, caller
from tests.operations.conftest import pool
from tests.operations.scenes import echo, fail
from tests.support import eventually, reaches
from tests.web.serving import http, server

__all__ = ["api", "caller", "http", "pool", "run", "server"]

DAY = timedelta(days=1)
done = []


@pytest.fixture(autouse=True)
def _nothing_is_done_yet():
    done.clear()


def do(what: str) -> str:
    done.append(what)
    return what


@job("order", retry=Retry(max_attempts=1))
async def order(ctx, fails: bool = False):
    await ctx.run("charge", do, "charge")
    try:
        answer = await ctx.receive("approval", timeout=3 * DAY)
    except TimeoutError:
        answer = await ctx.run("refund", do, "refund")
    else:
        await ctx.run("ship", do, f"ship {answer}")
    if fails:
        raise Discard("It is stuck.")
    return answer


@job("nap")
async def nap(ctx, times: int = 1):
    for n in range(times):
        await ctx.sleep(f"nap {n}", DAY)


@job("fan", retry=Retry(max_attempts=1))
async def fan(ctx, fails: bool = False):
    await ctx.join("parts", parallel(echo.bind(1), fail.bind() if fails else echo.bind(2).options(delay=DAY)))


@job("both")
async def both(ctx):
    return await asyncio.gather(ctx.receive("left"), ctx.receive("second", message="right"), ctx.sleep("rest", DAY))


@dataclass
class Card:
    digits: Secret[str]


@job("pay", retry=Retry(max_attempts=1))
async def pay(ctx):
    def issue() -> Secret[str]:
        return "quokka-lantern"

    issued = await ctx.run("issue", issue)
    card = await ctx.receive("card", type=Card)
    await ctx.run(f"<i>{card.digits}", lambda: {"note": f"used {issued}", "password": "hunter2222"})
    await ctx.run("large", lambda: f"{'x' * 3000} {card.digits}")
    await ctx.join("mail", echo.bind(api_token="quokka-of-the-member"))
    await ctx.receive("last")
    return f"paid with {issued}"


async def waits_at(yard, job_id, name):
    async def there():
        found = {each.name: each.state for each in await yard.checkpoints(job_id)}
        return found.get(name) == "waiting" and (await yard.get(job_id)).waits_for

    await eventually(there)
    return job_id


async def started(yard, call, name):
    return await waits_at(yard, (await yard.enqueue(call)).id, name)


def address(page, label):
    return html.unescape(re.search(rf'(?:href|action)="([^"]+)"[^>]*>{label}<', page.text)[1])


def missing(text, *parts):
    return [part for part in parts if part not in text]


def form_of(page):
    return html.unescape(re.search(r'class="card confirm[^>]*action="([^"]+)"', page.text)[1])


async def ids(yard, **where):
    return {each.id for each in (await yard.list_jobs(**where)).items}


async def test_waiting_is_no_backlog_until_the_wait_is_over_and_nobody_wakes_the_job(
    yard, pool, start_worker, advance_clock
):
    worker = await start_worker(order, nap, fan, both, echo)
    holder = await started(yard, order.bind().options(group="g"), "approval")
    behind = (await yard.enqueue(order.bind().options(group="g"))).id
    sleeper, joiner = await started(yard, nap.bind(), "nap 0"), await started(yard, fan.bind(), "parts")
    several = await started(yard, both.bind(), "rest")
    worker.stop()
    await worker.task
    await yard.send(holder, "aproval")
    await advance_clock(hours=2)

    async def judged():
        snapshot = await Snapshots(pool).take()
        [queue] = (each for each in snapshot.queues if each.name == "default")
        assert queue.backlog == len(await ids(yard, queue="default", waiting="backlog"))
        return queue.backlog, [each.cause for each in verdicts(snapshot) if each.queue == "default"]

    async def why(job_id):
        return await why_waiting(pool, await get_job_detail(pool, job_id))

    assert await judged() == (0, [])
    assert [await ids(yard, waiting=how) for how in ("message", "sleep", "join")] == [
        {holder, several},
        {sleeper},
        {joiner},
    ]
    assert [await ids(yard, message=name) for name in ("approval", "right", "second")] == [{holder}, {several}, set()]
    causes = [(await why(each)).cause for each in (holder, behind, sleeper, joiner)]
    assert causes == ["message", "behind", "sleep", "join"]
    assert re.search(r"'approval', which times out in 2 d.* not asked for: 'aproval'", (await why(holder)).sentence)
    assert "at 'second' for the message 'right', with no timeout, and sleeps at 'rest'" in (await why(several)).sentence

    with pytest.raises(WrongState, match="no due time"):
        await yard.reschedule(sleeper, delay=DAY)

    await yard.send(holder, "approval")
    await yard.wake(sleeper)
    assert await judged() == (2, ["no_worker"])
    assert await ids(yard, queue="default", waiting="due") == {holder, sleeper}
    assert {(await why(each)).cause for each in (holder, sleeper)} == {"woken"}


async def test_a_schedule_whose_run_waits_skips_its_ticks_and_is_not_in_trouble(
    yard, pool, start_worker, advance_clock
):
    await start_worker(nap)
    await yard.schedules.save(every("naps", timedelta(hours=1), nap.bind()))
    await waits_at(yard, (await yard.schedules.run("naps")).id, "nap 0")
    await advance_clock(hours=1, minutes=2)

    async def skipped():
        return (await yard.schedules.get("naps")).skipped_runs

    await eventually(skipped)
    assert (verdicts(await Snapshots(pool).take()), await yard.count_jobs()) == ([], 1)


async def test_the_buttons_act_once_and_only_on_the_wait_that_their_page_showed(
    yard, sql, http, start_worker, monkeypatch
):
    monkeypatch.setattr(Cached, "get", Cached.fresh)
    await start_worker(nap, both, fan)
    joiner = await started(yard, fan.bind(), "parts")
    page = await http.get(f"/jobs/{joiner}")
    assert address(page, "Open the join") == f"/workflows/{(await yard.checkpoints(joiner))[0].workflow_id}"
    assert "1 job waiting for a join" in (await http.post(address(page, "Cancel job…"))).text
    assert "Its checkpoints stay" in (await http.get(address(page, "Edit arguments…"))).text

    sleeper = await started(yard, nap.bind(2), "nap 0")
    wake = address(await http.get(f"/jobs/{sleeper}"), "Wake it now")
    assert 'href="/jobs?waiting=sleep">1 for sleeps<' in (await http.get("/")).text
    assert "Woken by" in (await http.post(wake)).text
    await waits_at(yard, sleeper, "nap 1")
    assert "not in that sleep" in (await http.post(wake)).text
    assert (await yard.checkpoints(sleeper))[1].until > (await yard.get(sleeper)).created_at + DAY / 2

    waiter = await started(yard, both.bind(), "rest")
    question = address(await http.get(f"/jobs/{waiter}"), "Send the message…")
    mine, theirs = form_of(await http.get(question)), form_of(await http.get(question))
    mistake = await http.post(mine, data={"data": "{<b>"})
    assert (mistake.status_code, "{&lt;b&gt;</textarea>" in mistake.text) == (400, True)
    answer = {"data": '{"sum": 1.10, "password": "hunter2222"}', "reason": "hunter2222 by phone"}
    assert "Sent the message." in (await http.post(mine, data=answer)).text
    assert "sent already" in (await http.post(mine, data=answer)).text
    assert "Since you looked" in (await http.post(theirs, data={"data": "2"})).text
    assert dict(await sql.fetch("SELECT name, data FROM jobyard.message")) == {
        "left": '{"sum":1.10,"password":"hunter2222"}'
    }
    trail = await sql.fetch("SELECT action, audit::text AS whole FROM jobyard.audit ORDER BY id")
    assert [(action, "hunter" in whole) for action, whole in trail] == [("job.wake", False), ("job.send", False)]


async def test_secrets_in_checkpoints_and_messages_stay_masked_wherever_they_are_quoted(
    yard, http, api, run, start_worker
):
    await start_worker(pay, echo)
    paying = await started(yard, pay.bind(), "card")
    for digits in ("4111-first", "4111-second"):
        await api(f"POST /jobs/{paying}/messages", {"name": "card", "data": {"digits": digits}})
    await waits_at(yard, paying, "last")
    await yard.send(paying, "other", Card("4111-third"))

    async def everything():
        paths = ["", "/checkpoint?number=4", "/checkpoint?number=2"]
        pages = [(await http.get(f"/jobs/{paying}{path}")).raise_for_status().text for path in paths]
        pages += [await run("jobs", command, paying) for command in ("checkpoints", "show")]
        return " ".join([*pages, str(await api(f"GET /admin/jobs/{paying}/checkpoints"))])

    shown = await everything()
    assert (
        missing(
            shown, f"used {MASK}", f"sent with {MASK}", f"&lt;i&gt;{MASK}", f"xxx {MASK}", "has not received", "3 KiB"
        )
        == []
    )
    await yard.send(paying, "last")
    await reaches(yard, paying, "completed")
    shown += await everything()
    assert f"paid with {MASK}" in shown
    assert re.findall("quokka|4111-[fst]|hunter2", shown) == []
    assert (await yard.checkpoints(paying))[0].value == "quokka-lantern"


async def test_a_retry_from_a_checkpoint_asks_first_and_repeats_only_what_it_named(yard, http, run, start_worker):
    await start_worker(order)
    stuck = await started(yard, order.bind(fails=True).options(tags=["ann"]), "approval")
    assert "Cancel it first" in await run("jobs", "retry", stuck, "--from", "charge", "--yes", exits=1)
    await run("jobs", "send", stuck, " approval ", '"A"')
    await reaches(yard, stuck, "discarded")

    link = address(await http.get(f"/jobs/{stuck}"), "Retry from here…").replace("number=1", "number=2")
    question = await http.get(link)
    words = " ".join(re.sub("<[^>]+>", "", question.text).split())
    assert missing(words, "approval receives again", "ship runs again", "1 checkpoint before that stays") == []
    assert "charge" not in words
    assert "Forgot 2 checkpoints" in (await http.post(form_of(question))).text
    await eventually(lambda: len(done) == 3)
    await reaches(yard, stuck, "discarded")
    assert "since you looked" in (await http.post(form_of(question))).text
    assert done == ["charge", "ship A", "ship A"]

    asked = await run("jobs", "retry", stuck, "--from", "approval", exits=1)
    assert missing(asked, "'ship' runs again", "gets again the 1 message", "Pass --yes") == []
    assert "no checkpoint 'Ship'" in await run("jobs", "retry", stuck, "--from", "Ship", "--yes", exits=1)
    await run("jobs", "retry", stuck, "--from", "approval", "--drop-messages", "--yes")
    await waits_at(yard, stuck, "approval")
    await yard.send(stuck, "approval", "B")
    await reaches(yard, stuck, "discarded")
    assert done[3:] == ["ship B"]
    assert "(from 'approval': forgot 2 checkpoints, and dropped their messages)" in await run("audit")
    await yard.erase(tag="ann")
    assert re.findall("approval|'\\[erased]'", await run("audit")) == ["'[erased]'"] * 3


async def test_a_retry_from_a_checkpoint_warns_of_a_refund_and_leaves_no_old_join_to_run(
    yard, api, start_worker, advance_clock
):
    await start_worker(order, fan, echo, fail)
    refunded = await started(yard, order.bind(fails=True), "approval")
    await advance_clock(days=4)
    await reaches(yard, refunded, "discarded")
    refusal = await api.refused(f"POST /admin/jobs/{refunded}/retry-from", {"checkpoint": "approval"}, status=400)
    assert "acted on a timeout or failure at 'approval'" in " ".join(refusal["details"]["consequences"])
    await yard.retry_from(refunded, "refund")
    await eventually(lambda: len(done) == 3)
    assert done == ["charge", "refund", "refund"]

    failed = (await reaches(yard, await yard.enqueue(fan.bind(fails=True)), "discarded")).id
    [old], [dead] = await yard.checkpoints(failed), (await yard.list_dead_letters(type="fail")).items
    await yard.pause("mail")
    await yard.retry(dead.id, despite_callback=True)
    with pytest.raises(WrongState, match="can still run"):
        await yard.retry_from(failed, "parts")
    await yard.resume("mail")

    async def taken():
        body = {"checkpoint": "parts", "confirm": True}
        return (await api.http.post(f"/admin/jobs/{failed}/retry-from", json=body)).is_success

    await eventually(taken)
    await reaches(yard, failed, "discarded")
    assert (await yard.checkpoints(failed))[0].workflow_id != old.workflow_id
    assert (await yard.count_jobs(type="echo"), (await yard.get_workflow(old.workflow_id)).state) == (2, "cancelled")


async def test_the_api_and_the_commands_send_list_and_wake(yard, api, run, start_worker):
    await start_worker(both)
    waiter = await started(yard, both.bind(), "rest")
    [listed] = (await api("GET /admin/jobs?waiting=Message&message=right"))["items"]
    assert (listed["id"], listed["state"], listed["waits_for"]) == (str(waiter), "pending", "message")
    assert "waiting for a message" in await run("jobs", "list", "--message", "left")
    assert f"jobyard jobs send {waiter} left JSON" in await run("jobs", "show", waiter)
    assert "The job waits for 'left'" in await run("jobs", "send", waiter, "Left")
    assert "malformed" in await run("jobs", "send", waiter, "left", "yes", exits=1)

    line, message = f"POST /jobs/{waiter}/messages", {"name": "left", "data": [1], "idempotency_key": "k"}
    assert not (await api(line, message, status=201))["repeated"]
    again = await api.http.post(line.split()[1], json={"name": "left"}, headers={"Idempotency-Key": "k"})
    assert (again.status_code, again.json()["repeated"]) == (200, True)
    for body in ({}, {"name": ""}, {"name": "a", "payload": 1}, {"name": "a", "data": "\0"}):
        await api.refused(line, body, status=400)
    await api.refused(f"POST /jobs/{uuid4()}/messages", {"name": "left"}, status=404)
    await api.refused(f"POST /admin/jobs/{waiter}/wake", {"checkpoint": "left"}, status=409)

    async def woken():
        return (await api.http.post(f"/admin/jobs/{waiter}/wake")).is_success

    await eventually(woken)
    await run("jobs", "send", waiter, "right", "2")
    assert (await reaches(yard, waiter, "completed")).result == [[1], 2, None]
    await api.refused(line, {"name": "left"}, status=409)
    assert "Only a sleeping job" in await run("jobs", "wake", waiter, exits=1)

    first = await api(f"GET /admin/jobs/{waiter}/checkpoints?limit=2")
    rest = await run("jobs", "checkpoints", waiter, "--after", first["pagination"]["next"], "--json")
    assert [each["name"] for each in (*first["items"], *rest["items"])] == ["left", "second", "rest"]
    assert (await api(f"GET /admin/jobs/{waiter}/checkpoints?name=second"))["value"] == 2
    with pytest.raises(NotFound):
        await yard.checkpoints(uuid4())


async def test_a_page_draws_a_few_of_ten_thousand_checkpoints_and_leads_to_the_rest(yard, sql, http):
    long = (await yard.enqueue(echo.bind())).id
    assert 'id="checkpoints"' not in (await http.get(f"/jobs/{long}")).text
    await sql.execute(
        """INSERT INTO jobyard.checkpoint (job_id, number, name, kind, state, started_at, finished_at, value, secrets)
           SELECT $1, n, 'part ' || n, 'run', 'completed', at, at + interval '1 s', to_json('key-' || n), '[[]]'
           FROM generate_series(1, 10000) n, LATERAL (SELECT now() + (n - 10001) * interval '1 s' AS at) timing""",
        long,
    )
    assert await sql.fetchval("SELECT json_array_length(jobyard.kept_values($1))", long) == 500
    page = await http.get(f"/jobs/{long}")
    for label, first in (("Earlier", 10001 - 2 * PAGE), ("First", 1), ("Later", PAGE + 1), ("Latest", 10001 - PAGE)):
        page = await http.get(address(page, label))
        assert re.findall(r'id="checkpoint-(\d+)', page.text) == [str(first + n) for n in range(PAGE)]
    assert re.findall(r'<rect x="([\d.]+)%" width="2.0%"', page.text) == [f"{2 * n}.0" for n in range(PAGE)]
    assert "key-" not in (await http.get(f"/jobs/{long}?checkpoints=5000")).text
