"""What keeps a job safe while an HTTP worker has it."""

import asyncio
import json

import pytest

import jobyard
from jobyard.store import http_workers
from jobyard.store.connect.database import Database
from jobyard_web.ojs import workers
from jobyard_web.server import WebServer
from tests.support import eventually, reaches

BRIEF = {"visibility_timeout_ms": 60_000}


async def test_a_lapsed_lease_frees_the_job_and_fences_the_worker_that_had_it(api, yard, advance_clock):
    job = await api.enqueue(**BRIEF, retry={"max_attempts": 2})
    await api.fetch(worker_id="first")
    await advance_clock(seconds=61)
    [again] = await api.fetch(worker_id="second")
    assert (again["id"], again["attempt"], again["error"]["type"]) == (job["id"], 2, "LeaseExpired")

    await api.ack(job, worker_id="first", status=409)
    await api.ack(job, attempt=1, status=409)
    await api.refused("POST /workers/nack", {"job_id": job["id"], "worker_id": "first"}, status=409)
    beat = await api("POST /workers/heartbeat", {"worker_id": "first", "active_jobs": [job["id"]]})
    assert (beat["jobs_extended"], await api.state(job)) == ([], "active")

    await advance_clock(seconds=61)
    dead = await reaches(yard, job["id"], "discarded")
    assert (dead.dead_letter, dead.reason) == (True, "exhausted")


async def test_heartbeats_extend_a_lease_but_never_past_the_timeout(api, yard, advance_clock):
    job = await api.enqueue(**BRIEF, timeout_ms=100_000, retry={"initial_interval": "PT1H"})
    await api.fetch(worker_id="w")
    for _ in range(2):
        await advance_clock(seconds=40)
        await api("POST /workers/heartbeat", {"worker_id": "w", "active_jobs": [job["id"]]})
    assert (await api.fetch(), await api.state(job)) == ([], "active")
    await advance_clock(seconds=25)
    assert (await reaches(yard, job["id"], "retryable")).errors[0].type == "TimeoutError"


async def test_a_python_worker_expires_leases_too_but_rescues_no_job_whose_lease_holds(
    api, server, yard, sql, start_worker, advance_clock
):
    brief, long = await api.enqueue(**BRIEF), await api.enqueue()
    await api.fetch(count=2, worker_id="silent")
    await api.fetch(worker_id="idle")
    await asyncio.to_thread(server.stop)
    await sql.execute("UPDATE jobyard.worker SET heartbeat_at = now() - interval '1 minute', lost_after = '1 ms'")
    await start_worker(jobyard.job("other", queue="other")(lambda ctx: None))
    await eventually(lambda: sql.fetchval("SELECT state = 'stopped' FROM jobyard.worker WHERE name = 'idle'"))
    await advance_clock(seconds=61)
    assert (await reaches(yard, brief["id"], "available")).crashes == 0
    assert (await yard.get(long["id"])).state == "active"


async def test_the_web_server_alone_rescues_a_lost_python_workers_job_once_it_has_been_in_touch(api, yard, sql):
    job = await api.enqueue()
    async with sql.transaction():
        await sql.execute(
            "INSERT INTO jobyard.worker (id, name, host, pid, version, state, concurrency, queues, types, lost_after,"
            " heartbeat_at) VALUES (1, 'gone', 'h', 1, '1', 'running', 1, '{}', '{}', '1 s', now() - interval '1 h');"
            " SELECT jobyard.claim_jobs(1, 1, 'default', NULL, '{}', '{}', 1, 1, 101::smallint, NULL, 0)"
        )
        just_back = "SELECT * FROM jobyard.rescue_jobs(NULL, clock_timestamp() + interval '1 min', clock_timestamp())"
        assert await sql.fetch(just_back) == []
    assert (await reaches(yard, job["id"], "available")).crashes == 1


async def test_two_web_servers_give_each_job_to_one_fetch_and_take_each_others_acks(api, caller, url, sql):
    second = WebServer(Database.at(url), host="127.0.0.1", port=0)
    second.start()
    try:
        other = caller(second.url)
        await api("POST /jobs/batch", {"jobs": [{"type": "a", "args": []}] * 24})
        got = await asyncio.gather(*(each.fetch(count=3, worker_id="w") for each in (api, other) * 4))
        jobs = [job for jobs in got for job in jobs]
        assert len({job["id"] for job in jobs}) == len(jobs) > 3
        assert await sql.fetchval("SELECT count(DISTINCT claim) FROM jobyard.live_job") == len(jobs)
        await other.ack(jobs[0], worker_id="w")
        assert await sql.fetchval("SELECT count(*) FROM jobyard.jobs WHERE state = 'completed'") == 1
    finally:
        await asyncio.to_thread(second.stop)


@pytest.mark.parametrize(("retry", "kept"), [({}, True), ({"on_exhaustion": "discard"}, False)])
async def test_a_job_that_fails_for_good_is_kept_unless_its_sender_chose_discard(api, yard, caplog, retry, kept):
    job = await api.enqueue(retry={"non_retryable_errors": ["Auth.*"], **retry})
    await api.fetch()
    assert (await api.nack(job, type="Auth.Expired"))["state"] == "discarded"
    info = await yard.get(job["id"])
    assert (info.state, info.reason, info.dead_letter) == ("discarded", "not_retryable", kept)
    assert f"{job['id']} failed on attempt 1 with Auth.Expired" in caplog.text
    assert (await api("GET /queues/default/stats"))["cancelled"] == 0


async def test_a_requeue_refunds_the_attempt(api):
    job = await api.enqueue(retry={"max_attempts": 1})
    await api.fetch()
    assert (await api("POST /workers/nack", {"job_id": job["id"], "requeue": True}))["state"] == "available"
    assert (await api.fetch())[0]["attempt"] == 1


async def test_a_cancelled_job_keeps_its_groups_turn_until_its_handler_has_ended(api):
    first, second = await api.enqueue(group="g"), await api.enqueue(group="g")
    await api.fetch()
    assert (await api(f"DELETE /jobs/{first['id']}"))["state"] == "cancelled"
    assert await api.fetch() == []
    await api.ack(first, status=409)
    assert ((await api.fetch())[0]["id"], await api.state(first)) == (second["id"], "cancelled")


async def test_an_operator_quiets_and_ends_a_worker_and_a_new_one_of_that_name_works(api):
    async def hears():
        return (await api("POST /workers/heartbeat", {"worker_id": "pod/1"}))["state"]

    await api.fetch(worker_id="pod/1")
    await api.enqueue()
    await api("POST /admin/workers/pod%2F1/quiet")
    assert (await hears(), await api.fetch(worker_id="pod/1")) == ("quiet", [])
    await api("POST /admin/workers/pod%2F1/resume")
    assert await hears() == "running"
    await api("POST /admin/workers/pod%2F1/terminate")
    assert (await api.fetch(worker_id="pod/1"), await hears()) == ([], "terminate")
    assert (len(await api.fetch(worker_id="pod/1")), await hears()) == (1, "running")


async def test_any_error_text_is_recorded_with_the_jobs_secrets_masked(api, yard, sql):
    job = await api.enqueue({"password": "hunter22"})
    await api.fetch()
    details = {"sent": ["hunter22"], "token": "t", "stack": "hunter22"}
    error = {"message": "hunter22 \x00 \ud83d " + "x" * 9000, "details": details}
    body = json.dumps({"job_id": job["id"], "error": error})
    assert (await api.http.post("/workers/nack", content=body)).status_code == 200
    [failure] = (await yard.get(job["id"])).errors
    assert failure.message.startswith(r"••• \x00 \ud83d x")
    assert len(failure.message) < 2100
    assert (await api.get(job))["error"]["details"] == {"sent": ["•••"], "token": "•••"}
    assert "hunter22" not in await sql.fetchval("SELECT attempts FROM jobyard.live_job")


async def test_a_result_that_cannot_be_kept_does_not_run_the_job_again(api):
    job = await api.enqueue()
    await api.fetch()
    await api.ack(job, result="x" * 1_100_000)
    job = await api.get(job)
    assert (job["state"], "result" in job, "1 MiB" in job["reason"]) == ("completed", False, True)


async def test_a_worker_names_its_release_in_a_header(caller, api, yard):
    for release in ("v1", "v2"):
        worker, job = caller(Jobyard_Release=release), await api.enqueue()
        await worker.fetch(worker_id="same name")
        await worker.ack(job)
        assert (await yard.get(job["id"])).attempts[0].release == release
    assert (await api("GET /admin/workers"))["items"][0]["release"] == "v2"
    error = await caller(Jobyard_Release="v" * 101).refused("POST /workers/fetch", {"queues": ["a"]}, status=400)
    assert "Jobyard-Release" in error["message"]


async def test_a_worker_whose_fetches_are_full_skips_the_look_but_not_upkeep_or_a_pause(api, yard, sql, monkeypatch):
    monkeypatch.setattr(workers, "_LOOK_EVERY", 3600)
    looks, look = [], http_workers.look
    monkeypatch.setattr(http_workers, "look", lambda *arguments: looks.append(1) or look(*arguments))
    for n in range(4):
        await api.enqueue(n)
    first, second = [(await api.fetch(worker_id="w"))[0] for _ in range(2)]
    assert (first["args"], second["args"], second["visibility_timeout_ms"], len(looks)) == ([0], [1], 1_800_000, 1)

    urgent = await api.enqueue("urgent", priority=5, delay_until="2099-01-01T00:00:00Z")
    await sql.execute("UPDATE jobyard.live_job SET run_at = now() WHERE id = $1", urgent["id"])
    assert (await api.fetch(worker_id="w"))[0]["id"] == urgent["id"]
    await yard.pause("default")
    assert await api.fetch(worker_id="w") == []
