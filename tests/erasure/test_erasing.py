"""An erasure takes what its question named, waits for running jobs, and leaves the rest sound."""

import asyncio
import html
import json
import logging
import threading

import pytest

from jobyard import (
    InvalidInput,
    JobFailed,
    Limit,
    ResultTimeout,
    Retry,
    SyncClient,
    Unique,
    WrongState,
    batch,
    chain,
    cron,
    job,
    parallel,
)
from jobyard.operations.audit import AuditCriteria, list_audit
from jobyard.operations.bulk import get_bulk
from jobyard.operations.criteria import DeadCriteria, JobCriteria
from jobyard.operations.selection import Subject, count_bulk
from jobyard.store import actions, bulk
from jobyard_web.ojs import lists
from tests.operations.scenes import bury, echo, fail, lock_group, refund
from tests.operations.test_bulk import carry_out, drive
from tests.support import eventually, reaches, seconds

ACME = Subject("tenant", "acme")


def of_acme(call, **options):
    return call.options(tenant="acme", **options)


async def left(sql):
    return sorted(row[0] for row in await sql.fetch("SELECT type || ' ' || state FROM jobyard.jobs"))


async def test_it_is_not_done_while_a_job_runs_and_takes_what_that_writes_late(yard, sql, pool, start_worker):
    started, gate = threading.Event(), threading.Event()

    @job("deaf", tenant="acme")
    def deaf(ctx):
        started.set()
        gate.wait(30)
        logging.getLogger("shop").warning("late line")
        ctx.follow_up(of_acme(echo.bind("late")))
        return "late result"

    worker = await start_worker(deaf)
    await yard.enqueue(deaf.bind())
    await eventually(started.is_set)
    try:
        with pytest.raises(ResultTimeout, match="It waits for 1 running job to stop, and is not done before"):
            await yard.erase(tenant="acme", timeout=seconds(0.1))
        [entry] = (await list_audit(pool, AuditCriteria())).items
        assert entry.words == "Erased 0 jobs of all jobs with one tenant"
    finally:
        gate.set()
    report = await drive(pool, await get_bulk(pool, entry.detail["bulk"]))
    worker.stop()
    await worker.task
    assert (report.outcome, report.flawless) == ("Erased 2 jobs.", True)
    assert await left(sql) == []
    assert await sql.fetchval("SELECT count(*) FROM jobyard.job_log") == 0


async def test_a_line_that_is_being_written_as_its_job_is_erased_does_not_stay(yard, sql, connect, by):
    sent = await yard.enqueue(of_acme(echo.bind()))
    piece = {"id": str(sent.id), "run_at": "2030-01-01Z", "waited": 0, "attempt": 1, "first_line": 0, "line_count": 1}
    write = "SELECT jobyard.write_logs($1, 24)", json.dumps([piece | {"content": "[]"}])
    counted, writer = await count_bulk(by.pool, "erase", ACME), await connect()
    await bulk.start(by, counted.id)
    async with writer.transaction():
        await writer.execute(*write)
        await bulk.advance(by.pool, counted.id)
        assert (await get_bulk(by.pool, counted.id)).held_up
    assert (await drive(by.pool, counted)).outcome == "Erased 1 job."
    await writer.execute(*write)
    assert await sql.fetchval("SELECT count(*) FROM jobyard.job_log") == 0


async def test_it_spares_and_reports_jobs_that_came_or_changed_hands_after_the_count(yard, sql, by):
    once = Unique("once", on_conflict="replace")
    await yard.enqueue_many([of_acme(echo.bind(), unique=once), *[of_acme(echo.bind())] * 600])
    await actions.pause(by, "tenant", "acme")
    counted = await count_bulk(by.pool, "erase", ACME)
    await yard.enqueue_many([echo.bind().options(tenant="other", unique=once), of_acme(refund.bind())])
    report = await carry_out(by, counted)
    assert report.outcome == (
        "Erased 600 jobs. Skipped 1: no longer has that tenant or tag. "
        "That leaves 1 job, which it had not counted. Erase again to take them."
    )
    assert await left(sql) == ["echo available", "refund available"]
    assert await sql.fetchval("SELECT jobyard.is_paused('tenant', 'acme')")


async def test_groups_workflows_and_schedules_go_on(url, yard, sql, start_worker):
    @job("after", queue="later")
    async def after(ctx):
        return await ctx.parent_results()

    await start_worker(echo, fail)
    culprit, backlog = await lock_group(yard, "account")
    await sql.execute("UPDATE jobyard.live_job SET tenant = 'acme' WHERE id = $1", culprit)
    daily = batch(of_acme(after.bind()), on_failure=of_acme(refund.bind()), unique=Unique("b", period=seconds(86400)))
    own = await yard.enqueue(daily)
    cut = await yard.enqueue(chain(of_acme(after.bind()), echo.bind()))
    shared = await yard.enqueue(chain(of_acme(echo.bind("secret")), after.bind()))
    await yard.schedules.save(cron("daily", "0 0 29 2 *", of_acme(echo.bind())))
    await reaches(yard, await yard.schedules.run("daily"), "completed")
    await reaches(yard, (await yard.get_workflow(shared.id)).steps[2].job_id, "available")

    with SyncClient(url) as blocking:
        assert await asyncio.to_thread(blocking.erase, tenant="acme") == 6
    await start_worker(after, refund)
    await reaches(yard, backlog[-1], "completed")
    assert await yard.result(shared.id, timeout=seconds(30)) == [None]
    await eventually(lambda: sql.fetchval("SELECT state = 'cancelled' FROM jobyard.workflow WHERE id = $1", cut.id))
    assert not await sql.fetchval("SELECT count(*) FROM jobyard.workflow_step WHERE workflow_id = $1", own.id)
    assert await left(sql) == ["after completed", "echo cancelled", "echo completed", "echo completed"]
    assert await sql.fetchval("SELECT state FROM jobyard.run_states('daily')") == "completed"
    assert (await yard.enqueue(daily)).outcome == "inserted"


async def test_a_job_never_acts_on_the_erasure_of_what_it_joined_unless_it_stays(yard, sql, by, start_worker):
    refunded = []

    @job("fulfil")
    async def fulfil(ctx, name: str, parcels: int):
        try:
            await ctx.join(name, parallel(of_acme(echo.bind(name), group=name) for _ in range(parcels)))
        except JobFailed:
            refunded.append(name)

    await start_worker(fulfil)
    _, other = await yard.enqueue_many([of_acme(fulfil.bind("own", 520)), fulfil.bind("other", 1)])
    await eventually(lambda: sql.fetchval("SELECT count(*) = 2 FROM jobyard.live_job WHERE waits_for = 'join'"))
    counted = await count_bulk(by.pool, "erase", ACME)
    await bulk.start(by, counted.id)
    await bulk.advance(by.pool, counted.id)
    assert await sql.fetchval("SELECT count(*) FROM jobyard.jobs WHERE type = 'fulfil'") == 1
    assert (await drive(by.pool, counted)).outcome == "Erased 522 jobs."
    await reaches(yard, other, "completed")
    assert refunded == ["other"]
    assert await sql.fetchval("SELECT array_agg(name) FROM jobyard.checkpoint") == ["other"]
    assert not await sql.fetchval("SELECT count(*) FROM jobyard.workflow w WHERE w::text LIKE '%own%'")


async def test_the_limit_of_a_key_that_others_have_used_stays(yard, sql, by):
    for key in ("own", "waiting", "done"):
        await yard.limit_key(key, rate=1)
        await yard.enqueue(of_acme(echo.bind(), limit=Limit(key)))
    _, done = await yard.enqueue_many(echo.bind().options(limit=Limit(key)) for key in ("waiting", "done"))
    await sql.execute("SELECT jobyard.archive_jobs($1, 'completed', NULL)", [done.id])
    counted = await count_bulk(by.pool, "erase", ACME)
    assert "It removes the limit and the pause of 1 key that no other job has: 'own'." in counted.warnings
    await carry_out(by, counted)
    assert await sql.fetchval("SELECT array_agg(name ORDER BY name) FROM jobyard.job_limit") == ["done", "waiting"]


async def test_a_stopped_erasure_forgets_the_name_and_says_what_is_left(yard, sql, by):
    await yard.enqueue_many([of_acme(echo.bind())] * 501)
    counted = await count_bulk(by.pool, "erase", ACME)
    await bulk.start(by, counted.id)
    await bulk.advance(by.pool, counted.id)
    await bulk.stop(by, counted.id)
    assert (await get_bulk(by.pool, counted.id)).outcome == "Erased 500 jobs. on-call stopped it with 1 left."
    assert "acme" not in await sql.fetchval("SELECT bulk::text FROM jobyard.bulk")


async def test_a_program_is_told_if_jobs_keep_arriving(yard, sql):
    await sql.execute(
        """CREATE FUNCTION arrive() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
               PERFORM jobyard.insert_jobs(json_build_array(json_build_object(
                   'id', gen_random_uuid(), 'type', 'echo', 'queue', 'mail', 'args', '{}'::json, 'tenant', 'acme')));
               RETURN NULL;
           END $$;
           CREATE TRIGGER arrive AFTER INSERT ON jobyard.bulk FOR EACH ROW EXECUTE FUNCTION arrive()"""
    )
    with pytest.raises(WrongState, match="Erased 2 jobs, but more with that tenant keep arriving"):
        await yard.erase(tenant="acme")


async def test_a_confirmed_action_keeps_neither_its_search_nor_the_error_of_its_cause(yard, sql, by):
    await bury(yard, sql, [echo.bind("ann@example.test")], "'no mailbox for Ann'")
    cause = await sql.fetchval("SELECT fingerprint FROM jobyard.live_job")
    counted = await count_bulk(by.pool, "delete", DeadCriteria(JobCriteria(search="ann@example.test"), cause))
    assert "no mailbox for Ann" in counted.about
    assert counted.about.endswith("search 'ann@example.test'")
    assert (await carry_out(by, counted)).about == f"all dead letters with fingerprint {cause}, a search"
    assert "ann" not in (await sql.fetchval("SELECT (b, a)::text FROM jobyard.bulk b, jobyard.audit a")).lower()


async def test_a_count_of_erased_jobs_goes_with_them_and_one_of_other_jobs_stays(yard, sql, by):
    await yard.enqueue_many([of_acme(echo.bind(), group="ann"), echo.bind().options(group="bob")])
    for group in ("ann", "bob"):
        await count_bulk(by.pool, "cancel", JobCriteria(group=group))
    await yard.erase(tenant="acme")
    counts = await sql.fetch("SELECT about FROM jobyard.bulk WHERE state = 'counted'")
    assert [row["about"] for row in counts] == ["all jobs with group 'bob'"]


async def test_the_question_does_not_call_jobs_that_back_off_dead_letters(yard, http, start_worker):
    @job("flaky", retry=Retry(initial=seconds(600)))
    async def flaky(ctx):
        raise ValueError("not yet")

    await start_worker(flaky)
    for sent in await yard.enqueue_many([of_acme(flaky.bind())] * 11):
        await reaches(yard, sent, "retryable")
    question = await http.post("/bulk/erase", params={"tenant": "acme"})
    assert "<li><b>11 jobs</b>" in question.text.partition("By cause")[2]


async def test_the_shell_the_console_and_the_api_ask_first(yard, sql, run, http, monkeypatch):
    tags = ["shell", "<b>page</b> & co", "api", "kept"]
    sent = await yard.enqueue_many(echo.bind().options(tags=[tag]) for tag in tags)
    for wrong in ((), ("--tag", "a", "--tenant", "b"), ("--tag", "a", "--tag", "b")):
        await run("jobs", "erase", *wrong, "--yes", exits=2)
    for wrong in ({}, {"tag": " "}, {"tenant": 7}):
        with pytest.raises(InvalidInput):
            await yard.erase(**wrong)
    asked = await run("jobs", "erase", "--tag", "shell", exits=1)
    assert "Erase 1 job, of all jobs with tag 'shell'." in asked
    assert "This cannot be undone." in asked
    assert "dry run" in await run("jobs", "erase", "--tag", "shell", "--dry-run")
    route = "/ojs/v1/admin/jobs/bulk/erase"
    for wrong in ({"tag": "api"}, {"confirm": True}, {"tag": "api", "queue": "mail", "confirm": True}):
        assert (await http.post(route, json=wrong)).status_code == 400
    assert "/bulk/erase" not in (await http.get("/jobs")).text
    assert "/bulk/erase" in (await http.get("/jobs", params={"tag": tags[1]})).text
    question = await http.post("/bulk/erase", params={"tag": tags[1]})
    assert f"all jobs with tag '{tags[1]}'" in html.unescape(question.text)
    assert tags[1] not in question.text
    assert len(await left(sql)) == 4

    assert "Erased 1 job." in await run("jobs", "erase", "--tag", " shell ", "--yes")
    assert "Erased 1 job." in (await http.post("/bulk/start", params={"id": question.url.params["id"]})).text
    assert (await http.post(route, json={"tag": "api", "confirm": True})).json() == {
        "action": "erase",
        "succeeded": 1,
        "done": True,
    }
    assert [job.id for job in (await yard.list_jobs()).items] == [sent[-1].id]

    await yard.limit_tenant("gone", weight=2)
    question = await http.post("/bulk/erase", params={"tenant": "gone", "back": "/tenants?name=gone"})
    assert "limit, weight and pause are removed" in question.text
    ended = await http.post("/bulk/start", params=question.url.params)
    assert (ended.status_code, await sql.fetchval("SELECT count(*) FROM jobyard.job_limit")) == (200, 0)

    monkeypatch.setattr(lists, "_ERASE_WITHIN", 0.1)
    await sql.execute("UPDATE jobyard.live_job SET state = 'active', worker_id = 1, claim = 1, claimed_at = now()")
    await sql.execute(
        """INSERT INTO jobyard.worker (id, name, host, pid, version, state, concurrency, queues, types, lost_after)
           VALUES (1, 'silent', 'h', 1, '0', 'running', 1, '{}', '{echo}', '1 hour')"""
    )
    reply = await http.post(route, json={"tag": "kept", "confirm": True})
    assert (reply.status_code, reply.json()["done"], reply.json()["pending"]) == (202, False, 1)
    assert "is not done before" in (await http.get("/bulk", params={"id": reply.json()["bulk_id"]})).text
