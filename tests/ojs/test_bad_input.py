"""Whatever is sent, the reply is OJS's, names the field and is never a 500."""

import asyncio
import json
import subprocess
import sys
import tracemalloc

import msgspec
import pytest

from jobyard_web.ojs import values
from jobyard_web.ojs.errors import Refusal
from tests.ojs.dialects import step


def job(**options):
    return json.dumps({"type": "a", "args": [], "options": options})


def nested(depth):
    return "[" * depth + "]" * depth


def with_args(text):
    return f'{{"type": "a", "args": {text}}}'


def chain(depth):
    return {"type": "chain", "steps": [chain(depth - 1) if depth else step("a")]}


BAD = [
    ("/jobs", "[]", 400, "body"),
    ("/jobs", '{"args": []}', 400, "type"),
    ("/jobs", '{"type": "a\\n", "args": []}', 400, "type"),
    ("/jobs", with_args("{}"), 400, "args"),
    ("/jobs", with_args(r'["\u0000"]'), 400, "args"),
    ("/jobs", with_args(nested(65)), 400, "args"),
    ("/jobs", with_args(nested(100_000)), 400, "body"),
    ("/jobs", with_args("[1e-99999]"), 400, "args[0]"),
    ("/jobs", with_args(f"[{'9' * 5000}]"), 400, "args[0]"),
    ("/jobs", r'{"type": "a", "args": [], "meta": {"\u0000": 1}}', 400, "meta"),
    ("/jobs", r'{"type": "a", "args": [], "meta": []}', 400, "meta"),
    ("/jobs", r'{"type": "a", "args": [], "x_own": "\u0000"}', 400, "(other fields)"),
    ("/jobs", job(priority="high"), 400, "options.priority"),
    ("/jobs", job(timeout=1e300), 400, "options.timeout"),
    ("/jobs", job(delay="soon"), 400, "options.delay"),
    ("/jobs", job(delay_until="2030-01-01T09:00:00"), 400, "options.delay_until"),
    ("/jobs", job(expires_at="0001-01-01T00:00:00+10:00"), 400, "options.expires_at"),
    ("/jobs", job(group="g\0"), 400, "options.group"),
    ("/jobs", job(lock_on_failure=True), 400, "options.lock_on_failure"),
    ("/jobs", job(tags=["\0"]), 400, "options.tags[0]"),
    ("/jobs", job(unique={"keys": ["argz"]}), 400, "options.unique.keys[0]"),
    ("/jobs", job(unique={"keys": ["args"], "args_keys": ["absent"]}), 400, "options.unique.args_keys"),
    ("/jobs", job(rate_limit={"key": "k", "rate": 1, "period": "ever"}), 400, "options.rate_limit.rate.period"),
    ("/jobs", job(rate_limit={"key": "k", "on_limit": "drop"}), 422, "options.rate_limit.on_limit"),
    ("/jobs", job(retry={"initial_interval": "P1M"}), 422, "options.retry.initial_interval"),
    ("/jobs", job(retry={"initial_interval": "1M"}), 422, "options.retry.initial_interval"),
    ("/jobs", job(retry={"initial_interval": "PT1H", "max_interval": "PT1M"}), 422, "options.retry.max_interval"),
    ("/jobs", job(retry={"max_attempts": 1.5}), 422, "options.retry.max_attempts"),
    ("/jobs/batch", f'{{"jobs": [{job()}, {job(queue="Mail")}]}}', 400, "jobs[1].options.queue"),
    ("/jobs/batch", '{"jobs": []}', 400, "jobs"),
    ("/jobs/batch", json.dumps({"jobs": [{}] * 10_001}), 413, "jobs"),
    ("/workflows", json.dumps({"type": "group", "jobs": [step("a"), {}]}), 400, "jobs[1].type"),
    ("/workflows", json.dumps(chain(64)), 400, ".".join(["steps[0]"] * 64)),
    ("/cron", json.dumps({"name": "n", "cron": "61 * * * *", "type": "a"}), 400, "cron"),
    ("/cron", json.dumps({"name": "n", "cron": "@daily", "timezone": "../x", "type": "a"}), 400, "timezone"),
    ("/workers/fetch", '{"queues": ["a"], "count": 0}', 400, "count"),
    ("/workers/fetch", r'{"queues": ["a"], "worker_id": "\u0000"}', 400, "worker_id"),
    ("/workers/ack", "{}", 400, "job_id"),
    ("/workers/heartbeat", '{"worker_id": "w", "active_jobs": ["x"]}', 400, "active_jobs"),
]


async def test_bad_input_is_refused_with_its_field_named_and_adds_nothing(api, sql):
    for path, body, status, field in BAD:
        reply = await api.http.post(path, content=body)
        assert (reply.status_code, reply.json()["error"]["details"]) == (status, {"field": field}), body[:200]
    for malformed in (b"", b"{", b'{"type": "a", "args": [NaN]}', with_args('["\xff"]').encode("latin-1")):
        reply = await api.http.post("/jobs", content=malformed, headers={"X-Request-Id": "mine"})
        error = reply.json()["error"]
        assert (reply.status_code, error["code"], error["request_id"]) == (400, "invalid_payload", "mine"), malformed
    assert (await api.http.post("/jobs", data={"type": "a"})).json()["error"]["details"] == {"field": "Content-Type"}
    assert (await api.http.put("/jobs")).headers["Allow"] == "POST"
    assert await sql.fetchval("SELECT count(*) FROM jobyard.jobs") == 0


async def test_input_at_the_limits_is_taken(api):
    assert (await api.http.post("/jobs", content=with_args(nested(64)))).status_code == 201
    assert (await api.http.post("/jobs", content=with_args(r'[{"a": "\u0000", "a": "\\u0000"}]'))).status_code == 201
    assert (await api("POST /jobs/batch", {"jobs": [step("a")] * 10_000}))["count"] == 10_000
    assert (await api("POST /workflows", chain(63)))["state"] == "running"


async def test_a_body_over_the_limit_is_refused_before_its_end(server):
    host, port = server.url.removeprefix("http://").split(":")
    chunk = b"100000\r\n" + b" " * 0x100000 + b"\r\n"
    for header, start in ((b"Content-Length: 10485761", b""), (b"Transfer-Encoding: chunked", chunk * 11)):
        reader, writer = await asyncio.open_connection(host, int(port))
        writer.write(b"POST /ojs/v1/jobs HTTP/1.1\r\nHost: localhost\r\n%s\r\n\r\n%s" % (header, start))
        assert (await reader.readline()).startswith(b"HTTP/1.1 413")
        writer.close()


def test_a_batch_over_the_limit_is_refused_before_its_jobs_are_in_memory():
    jobs = msgspec.Raw(b"[" + b"{}," * 3_000_000 + b"{}]")
    tracemalloc.start()
    try:
        with pytest.raises(Refusal, match="10,000"):
            values.items_of(jobs, "jobs")
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.timeout(200)
def test_schemathesis_finds_no_fault_against_our_own_document(server, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = ["--checks", checks, "--phases", "fuzzing", "--max-examples", "8", "--seed", "1", "--no-color"]
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/ojs/v1/openapi.json", *options]
    done = subprocess.run([*command, "--suppress-health-check", "all"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "generated" in done.stdout
