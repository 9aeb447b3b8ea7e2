"""A bulk action's question names what it will touch, and its report says what really happened."""

import asyncio
import html
import threading

import httpx

from jobyard import Retry, batch, job, parallel
from jobyard.operations import selection
from jobyard.operations.bulk import get_bulk
from jobyard.operations.criteria import DeadCriteria, JobCriteria
from jobyard.operations.selection import Ticked, count_bulk
from jobyard.store import bulk
from jobyard.store.connect.database import Database
from jobyard_web.ojs import lists
from jobyard_web.server import WebServer
from tests.cli.test_operator_commands import run
from tests.operations.scenes import bury, echo, fail, lock_group, refund
from tests.operations.test_bulk import by, carry_out, in_state, skips
from tests.support import PATIENCE, eventually, reaches, seconds
from tests.web.serving import http, server

__all__ = ["by", "http", "run", "server"]


async def test_a_cancel_takes_jobs_that_have_failed_again_since_the_count(by, pool, yard, sql, start_worker):
    sent = await yard.enqueue_many([fail.bind().options(retry=Retry(max_attempts=9, initial=seconds(600)))] * 3)
    counted = await count_bulk(pool, "cancel", JobCriteria())
    await start_worker(fail)
    for each in sent:
        await reaches(yard, each, "retryable")
    assert (await carry_out(by, counted)).outcome == "Cancelled 3 jobs."
    assert await in_state(sql, "cancelled") == 3


async def test_a_cancel_in_batches_does_not_set_off_a_callback_that_it_is_to_cancel(by, pool, yard, sql):
    flow = await yard.enqueue(batch([echo.bind() for _ in range(500)], on_failure=refund.bind()))
    counted = await count_bulk(pool, "cancel", JobCriteria())
    await bulk.start(by, counted.id)
    await bulk.advance(pool, counted.id)
    await sql.execute("SELECT jobyard.catch_up_workflow($1)", flow.id)
    assert await sql.fetchval("SELECT state FROM jobyard.jobs WHERE type = 'refund'") == "cancelled"


async def test_running_jobs_count_as_cancelled_only_once_they_have_stopped(by, pool, yard, run, start_worker):
    started, gate = [], threading.Event()

    @job("report")
    def report(ctx, heeds: bool):
        started.append(heeds)
        gate.wait(PATIENCE)
        if heeds:
            raise InterruptedError

    await start_worker(report)
    flow = await yard.enqueue(parallel(report.bind(True), echo.bind()))
    deaf, heeding, alone = await yard.enqueue_many(map(report.bind, (False, True, False)))
    waiting = await yard.enqueue(echo.bind())
    await eventually(lambda: len(started) == 4)
    try:
        assert "may still complete" in await run("jobs", "cancel", alone.id)
        assert "Told 1 running job to stop" in await run("workflows", "cancel", flow.id, "--yes")
        counted = await count_bulk(pool, "cancel", Ticked([deaf.id, heeding.id, waiting.id]))
        told = await carry_out(by, counted)
        again = await carry_out(by, await count_bulk(pool, "cancel", Ticked([deaf.id])))
        assert again.outcome == "Cancelled 0 jobs. Skipped 1: already told to stop, and may still complete."
    finally:
        gate.set()
    assert told.outcome == "Cancelled 1 job. Told 2 running jobs to stop, which may still complete."
    await reaches(yard, deaf, "completed"), await reaches(yard, heeding, "cancelled")
    ended = await get_bulk(pool, counted.id)
    assert ended.outcome == "Cancelled 2 jobs. 1 running job completed in spite of the cancel."
    assert f"{deaf.id} is completed" in await run("bulk", "show", counted.id)


async def test_a_cancel_that_meets_a_lock_says_that_it_waits_and_then_goes_on(http, yard, sql, connect, monkeypatch):
    monkeypatch.setattr(lists, "_TRIES_AT_A_LOCK", 1)
    by_page, by_api = await yard.enqueue_many([echo.bind(), echo.bind().options(queue="api")])
    question = await http.post("/bulk/jobs", params={"action": "cancel", "id": str(by_page.id)})
    holder = await connect()
    async with holder.transaction():
        await holder.execute("SELECT FROM jobyard.live_job FOR UPDATE")
        page, api = await asyncio.gather(
            http.post("/bulk/start", params={"id": question.url.params["id"]}),
            http.post("/ojs/v1/admin/jobs/bulk/cancel", json={"confirm": True, "filter": {"queue": "api"}}),
        )
        assert (page.status_code, page.url.path) == (200, "/bulk")
        assert (api.status_code, api.json()["succeeded"], api.json()["pending"]) == (202, 0, 1)

        async def says_why():
            return "another transaction has locked" in (await http.get(page.url)).text

        await eventually(says_why)
    await reaches(yard, by_page, "cancelled"), await reaches(yard, by_api, "cancelled")


async def test_a_trial_tries_each_cause_also_one_whose_jobs_are_all_in_groups(by, pool, yard, sql):
    await bury(yard, sql, [echo.bind()] * 20, "'plain'")
    await bury(yard, sql, [echo.bind().options(group=f"g{n}") for n in range(40)], "'grouped'")
    counted = await count_bulk(pool, "retry", DeadCriteria(), trial=True)
    await bulk.start(by, counted.id)
    await bulk.advance(pool, counted.id)
    tried = "SELECT count(*), count(DISTINCT attempts #>> '{0,error,message}') FROM jobyard.live_job WHERE attempt = 0"
    assert tuple(await sql.fetchrow(tried)) == (5, 2)


async def test_a_trial_releases_no_cause_that_it_did_not_try(by, pool, yard, sql, start_worker, monkeypatch):
    monkeypatch.setattr(selection, "MOST_TRIED", 7)
    ids = {
        cause: await bury(yard, sql, [echo.bind()] * jobs, f"'{cause}'")
        for cause, jobs in zip("stuvwxyz", [3] * 7 + [2], strict=True)
    }
    counted = await count_bulk(pool, "retry", DeadCriteria(), trial=True)
    assert "no room for 1 rarer cause" in counted.warnings[0]
    await yard.delete(ids["y"][0])  # It was to stand for its cause.
    await start_worker(echo)
    report = await carry_out(by, counted)
    assert (report.changed, skips(report)) == (18, {"gone": {ids["y"][0]}, "untried": {*ids["y"][1:], *ids["z"]}})


async def test_a_trial_keeps_the_order_of_a_group(by, pool, yard, sql):
    ids = await bury(yard, sql, [echo.bind().options(group="g")] * 12)
    counted = await count_bulk(pool, "retry", DeadCriteria(), trial=True)
    assert (counted.trial_size, await sql.fetchval("SELECT ids FROM jobyard.bulk_batch")) == (5, ids)


async def test_questions_name_the_jobs_the_causes_and_a_search_for_parts(http, run, yard, sql, start_worker):
    async def both(command, address):
        return await run(*command, exits=1), html.unescape((await http.post(address)).text)

    await start_worker(fail)
    culprit, _ = await lock_group(yard, "g", waiting=0)
    [one, *_] = await bury(yard, sql, [echo.bind(42, api_token="hunter2"), *[echo.bind(421)] * 11], "'card declined'")
    cause = await sql.fetchval("SELECT fingerprint FROM jobyard.live_job WHERE id = $1", one)
    for command, address, words in (
        (("dead", "delete", one), f"/dead-letters/delete?id={one}", [one.hex[-8:], "card declined"]),
        (("dead", "delete", "--all"), "/dead-letters/delete?every=yes", ["By cause", "card declined", "boom"]),
        (
            ("dead", "delete", "--fingerprint", cause),
            f"/dead-letters/delete?every=yes&fingerprint={cause}",
            [f"{cause} (ValueError: card declined"],
        ),
        (("groups", "unlock", "g"), f"/groups/skip?key=g&culprit={culprit}", [culprit.hex[-8:], "boom"]),
        (("dead", "delete", "--search=42"), "/dead-letters/delete?every=yes&q=42", ["matches parts", '"value": 421']),
    ):
        for question in await both(command, address):
            assert [word for word in words if word not in question] == [], question
            assert "hunter2" not in question
    for question in await both(("dead", "delete", "--search=value=42"), "/dead-letters/delete?every=yes&q=value%3D42"):
        assert ("Delete 1 dead letter" in question, "matches parts" in question) == (True, False)


async def test_two_web_servers_drive_one_action_and_either_can_finish_it(url, pool, yard, sql):
    ids = await bury(yard, sql, [echo.bind()] * 1500)
    servers = [WebServer(Database.at(url), host="127.0.0.1", port=0) for _ in range(2)]
    for each in servers:
        each.start()
    try:
        async with httpx.AsyncClient(follow_redirects=True, trust_env=False, timeout=PATIENCE) as http:
            bulk_id = (await http.post(f"{servers[0].url}/dead-letters/retry?every=yes")).url.params["id"]
            # The last job holds the action up until one server has gone.
            async with sql.transaction():
                await sql.execute("SELECT FROM jobyard.live_job WHERE id = $1 FOR UPDATE", ids[-1])
                await asyncio.gather(*(http.post(f"{each.url}/bulk/start?id={bulk_id}") for each in servers))

                async def both_report(words):
                    return all([words in (await http.get(f"{each.url}/bulk?id={bulk_id}")).text for each in servers])

                await eventually(lambda: both_report("Retried 1,000 dead letters so far."))
                await asyncio.to_thread(servers.pop(0).stop)
            await eventually(lambda: both_report("Retried 1,500 dead letters."))
    finally:
        for each in servers:
            each.stop()
    assert ((await get_bulk(pool, int(bulk_id))).skipped, await in_state(sql, "available")) == ({}, 1500)
    assert await sql.fetchval("SELECT array_agg(detail ->> 'jobs') FROM jobyard.audit") == ["1500"]
    assert await sql.fetchval("SELECT sum(cardinality(job_ids)) FROM jobyard.audit_jobs") == 1500
