"""`jobyard web`, and what it tells monitors."""

import re
import signal

import pytest
from prometheus_client.parser import text_string_to_metric_families

from jobyard.store.connect.database import Database
from jobyard_web.server import WebServer
from tests.operations.scenes import echo, fail, lock_group
from tests.support.http_client import http_client


async def scrape(client, base=""):
    families = text_string_to_metric_families((await client.get(f"{base}/metrics")).text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
async def test_it_serves_until_a_signal_and_exits_cleanly(spawn, url, number):
    process = spawn("web", url=url, JOBYARD_PORT="0")
    await process.says("The console is at")
    async with http_client() as client:
        assert (await client.get(re.search(r"http://\S+", process.output)[0] + "/ready")).json() == {"status": "ok"}
        process.send_signal(number)
        assert await process.exits() == 0
    assert len(process.output.splitlines()) == 1


async def test_each_reason_not_to_start_is_one_clear_line(spawn, url, bare_url, sql, server, tmp_path):
    await sql.execute("UPDATE jobyard.schema_version SET version_num = '9999', oldest_release = '{99}'")
    processes = {
        "JOBYARD_DATABASE_URL": spawn("web", "--port", 0),
        "Cannot use the database": spawn("web", "--port", 0, url=f"postgresql://u:hunter2@/db?host={tmp_path}"),
        "jobyard migrate": spawn("web", "--port", 0, url=bare_url),
        "Upgrade jobyard": spawn("web", "--port", 0, url=url),
        "is in use": spawn("web", "--port", server.url.rpartition(":")[2], url=url),
    }
    for words, process in processes.items():
        assert await process.exits() == 1
        [line] = process.output.splitlines()
        assert words in line
        assert "hunter2" not in line


async def test_metrics_agree_with_the_database_and_start_at_zero(http, yard, start_worker, advance_clock):
    await start_worker(echo, fail)
    await lock_group(yard, "g", waiting=3)
    await yard.pause("idle")
    await yard.enqueue_many(echo.bind().options(queue="late") for _ in range(2))
    await advance_clock(hours=1)
    found = await scrape(http)
    expected = {
        ("jobyard_database_up",): 1,
        ("jobyard_queue_jobs", "mail", "pending"): 3,
        ("jobyard_queue_jobs", "late", "available"): 2,
        ("jobyard_queue_jobs", "idle", "active"): 0,
        ("jobyard_queue_paused", "idle"): 1,
        ("jobyard_queue_paused", "mail"): 0,
        ("jobyard_queue_oldest_age_seconds", "mail"): 0,
        ("jobyard_queue_workers", "mail"): 1,
        ("jobyard_queue_workers", "late"): 0,
        ("jobyard_dead_letters", "mail"): 1,
        ("jobyard_dead_letters", "idle"): 0,
        ("jobyard_groups_locked",): 1,
        ("jobyard_groups_blocked_jobs",): 3,
        ("jobyard_workers",): 1,
    }
    assert {name: found[name] for name in expected} == expected
    assert found["jobyard_queue_oldest_age_seconds", "late"] >= 3600
    assert not [series for series in found if "g" in series], "No series is labelled by group."


async def test_metrics_carry_a_workers_series(url, start_worker):
    worker = await start_worker(echo)
    server = WebServer(Database.at(url), host="localhost", port=0, collectors=[worker.metrics])
    server.start()
    try:
        async with http_client() as client:
            assert (await scrape(client, server.url))["jobyard_jobs_started_total", "mail", "echo"] == 0
    finally:
        server.stop()
    assert not server.running


async def test_a_database_that_is_down_is_reported_as_down_and_not_as_zeros(http, database_up):
    assert ("jobyard_groups_locked",) in await scrape(http)
    database_up(False)
    seen = await scrape(http)
    assert seen["jobyard_database_up",] == 0
    assert seen["jobyard_database_errors_total", "web"] > 0
    assert not [name for name, *_ in seen if name.startswith(("jobyard_queue", "jobyard_groups", "jobyard_schedule"))]
    assert [(await http.get(path)).status_code for path in ("/health", "/ready", "/")] == [200, 503, 503]
    database_up(True)
    assert (await http.get("/ready")).status_code == 200
