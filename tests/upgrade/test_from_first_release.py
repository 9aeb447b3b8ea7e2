"""What release 0.1.0 stored opens whole, and its work finishes."""

import asyncio
import json
from collections import Counter
from datetime import timedelta

import httpx
import pytest

from jobyard import Client, DatabaseError, SchemaMismatch, Unique, migrate
from jobyard.store.connect.database import Database
from jobyard.testing import Clock
from jobyard_web.server import WebServer
from tests.support import eventually, fleet, reaches, seconds
from tests.support.sql import open_sql
from tests.upgrade import app, dumping
from tests.upgrade.fill_first_release import PASSWORD
from tests.upgrade.releases import TREE

NO_LIVE_WORKER = """SELECT NOT EXISTS (
    SELECT FROM jobyard.worker WHERE types IS NOT NULL AND heartbeat_at + lost_after > now())"""
NAME = "coalesce(args -> 0, args) ->> 'name'"
ONCE_A_DAY = Unique(period=timedelta(days=1))
PAGES = "/ /incidents /queues /jobs /groups /dead-letters /schedules /workflows /workers /bulk /audit"
USED = """live_job finished_job unique_key job_limit rate_use queue worker schedule schedule_declaration schedule_run
    workflow workflow_step console_user api_token login audit audit_jobs bulk bulk_batch jobs"""


@pytest.fixture
def web(bare_url):
    server = WebServer(Database.at(bare_url), host="127.0.0.1", port=0)
    yield server
    server.stop()


async def test_every_kind_of_row_opens_whole_and_its_work_finishes(first_release, bare_url, url, tmp_path, spawn, web):
    def run(release, program):
        return asyncio.to_thread(release.python, "-m", f"tests.upgrade.{program}", url=bare_url, cwd=tmp_path)

    filled = json.loads(await run(first_release, "fill_first_release"))
    ids, sql = filled["ids"], await open_sql(bare_url)
    await eventually(lambda: sql.fetchval(NO_LIVE_WORKER))
    read_before = await run(first_release, "read_everything")
    same = await dumping.columns(sql)
    del same["schema_version"]
    same["live_job"] = [name for name in same["live_job"] if name not in ("held", "throttled")]
    same["schedule"] = [name if name != "job" else "job::jsonb - 'waits_for'" for name in same["schedule"]]
    same["queue"] = ["name"]
    pauses = await sql.fetch("SELECT * FROM jobyard.queue WHERE paused_at IS NOT NULL")
    before = await dumping.rows_as_text(sql, same)
    assert [table for table in USED.split() if not before[table]] == []

    await migrate(bare_url)
    assert await dumping.rows_as_text(sql, same) == before
    moved = "SELECT name, paused_at, paused_until, changed_at, paused_by, reason FROM jobyard.pause"
    assert [tuple(row) for row in await sql.fetch(moved)] == [tuple(row) for row in pauses] != []
    assert await run(TREE, "read_everything") == read_before
    waits = f"SELECT {NAME}, waits_for FROM jobyard.live_job WHERE waits_for IS NOT NULL"
    expected = {"limited": "limit", "pending": "activation", "c": "workflow", "callback": "workflow"}
    assert dict(await sql.fetch(waits)) == expected

    web.start()
    worker = spawn("worker", app.TARGET, "--queues", "default,paused,bulk", "--lost-after", "3s", url=bare_url)
    async with Client(bare_url) as yard, httpx.AsyncClient(base_url=web.url, trust_env=False) as http:
        assert (await http.get("/jobs")).status_code != 200
        assert (await http.post("/login", data={"name": "ada", "password": PASSWORD})).is_redirect
        for page in (*PAGES.split(), *(f"/jobs/{ids[name]}" for name in ids.keys() - {"workflow", "batch"})):
            assert (page, (await http.get(page)).status_code) == (page, 200)
        assert "on purpose" in (await http.get("/audit")).text

        again = [app.work.bind("unique").options(unique=True), app.work.bind("done-once").options(unique=ONCE_A_DAY)]
        assert [str(sent.id) for sent in await yard.enqueue_many(again)] == [ids["unique"], ids["done once"]]
        assert (await reaches(yard, ids["running"], "completed")).result == ["hangs", "half"]
        assert [(await yard.get(ids[name])).state for name in ("behind lock", "pending", "paused")] == [
            *("pending", "pending", "available")
        ]

        api = httpx.AsyncClient(
            base_url=f"{web.url}/ojs/v1", headers={"Authorization": f"Bearer {filled['token']}"}, trust_env=False
        )
        async with api:
            (await api.post("/workers/ack", json={"job_id": ids["leased"], "worker_id": "ruby"})).raise_for_status()
            pending_run = await yard.schedules.run("pending")
            for job_id in (ids["pending"], pending_run.id):
                (await api.post(f"/jobs/{job_id}/activate")).raise_for_status()
        await yard.resume("paused")
        await yard.retry_group("g")
        [failed] = [
            step for step in (await yard.get_workflow(ids["workflow"])).steps if step.job_id and step.state == "failed"
        ]
        for job_id in (ids["dead"], ids["cancelled"], failed.job_id):
            await yard.retry(job_id)

        async def all_done():
            await Clock(bare_url, "jobyard").advance(timedelta(minutes=30))
            return await sql.fetchval("SELECT bool_and(state = 'done') FROM jobyard.bulk") and not await sql.fetch(
                "SELECT FROM jobyard.live_job"
            )

        for name in ("kept", "saved", "pending"):  # so that no tick falls into the time that is skipped
            await yard.schedules.pause(name)
        await eventually(all_done)
        assert await yard.result(ids["workflow"], timeout=seconds(30)) == [["c", None, ["fails-b", None, ["a", None]]]]
        assert await yard.result(ids["batch"], timeout=seconds(30)) == [["hangs-member", "half"]]
        assert (await yard.schedules.get("deleted")).status == "deleted"

    names = await sql.fetch(f"SELECT {NAME} FROM jobyard.jobs WHERE type = 'work' AND state = 'completed'")
    assert await sql.fetchval("SELECT count(*) FROM jobyard.jobs") == len(names) + 1
    assert Counter(entry.name for entry in fleet.read_record(tmp_path)) == {name: 1 for (name,) in names}
    assert "ERROR" not in worker.output
    await sql.close()


async def test_an_upgraded_schema_and_a_fresh_one_dump_the_same(old, bare_url, fresh_dump):
    await migrate(bare_url)
    assert dumping.schema_dump(bare_url) == fresh_dump


async def test_a_live_worker_that_is_too_old_is_named_and_nothing_changes(first_release, old, bare_url, spawn):
    worker = spawn("worker", app.TARGET, url=bare_url, **first_release.env)
    name = await eventually(lambda: old.fetchval("SELECT name FROM jobyard.worker"))
    before = dumping.schema_dump(bare_url)
    with pytest.raises(DatabaseError, match=rf"needs release 0\.2\.0 or later.* again: {name} \(0\.1\.0\)\.$"):
        await migrate(bare_url)
    assert dumping.schema_dump(bare_url) == before

    worker.terminate()
    assert await worker.exits() == 0
    await migrate(bare_url)
    assert "upgrade jobyard" in await refusal(spawn("migrate", url=bare_url, **first_release.env))


async def refusal(process):
    assert await process.exits() == 1
    return process.output


async def test_this_release_says_to_migrate_first(old, bare_url):
    yard = Client(bare_url)
    for conn in (None, old):
        with pytest.raises(SchemaMismatch, match=r"Run: jobyard migrate$"):
            await yard.enqueue(app.work.bind("early"), conn=conn)
    with pytest.raises(SchemaMismatch, match=r"Run: jobyard migrate$"):
        await yard.__aenter__()


async def test_an_apps_own_objects_in_the_schema_survive(old, bare_url):
    await old.execute(
        """CREATE FUNCTION "jobyard".reschedule(n integer) RETURNS integer RETURN n;
           CREATE VIEW public.mine AS SELECT id FROM "jobyard".jobs;
           CREATE FUNCTION public.send() RETURNS uuid RETURN "jobyard".enqueue('work')"""
    )
    await migrate(bare_url)
    assert await old.fetchval('SELECT "jobyard".reschedule(7)') == 7
    assert await old.fetchval("SELECT send()") == await old.fetchval("TABLE mine")


async def test_a_schedule_that_the_first_release_paused_says_who_and_why(first_release, bare_url):
    program = """
import jobyard
schedules = jobyard.SyncClient(actor="ada").schedules
schedules.save(jobyard.cron("s", "@yearly", jobyard.job("work")(lambda ctx: None).bind()))
schedules.pause("s", reason="an audit")"""
    await asyncio.to_thread(first_release.migrate, bare_url)
    await asyncio.to_thread(first_release.python, "-c", program, url=bare_url)
    await migrate(bare_url)
    async with Client(bare_url) as yard:
        paused = await yard.schedules.get("s")
    assert (paused.paused_by, paused.pause_reason) == ("ada", "an audit")
