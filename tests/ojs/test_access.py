"""The guard stands before every route, and a viewer never sees a secret."""

import re

import pytest

from jobyard_web.ojs.routes import ROUTES
from tests.access.people import add_token
from tests.ojs.dialects import step
from tests.operations.conftest import pool
from tests.support import eventually

__all__ = ["pool"]

EVERY_ROUTE = [(route.method, re.sub(r"\{\w+\}", "x", route.path)) for route in ROUTES]


@pytest.fixture
async def tokens(pool, http):
    made = {role: await add_token(pool, role, role) for role in ("viewer", "operator")}

    async def in_force():
        return (await http.get("/ojs/manifest")).status_code == 401

    await eventually(in_force)
    return made


async def test_with_no_login_another_sites_page_and_a_foreign_host_reach_no_route(http):
    for method, path in EVERY_ROUTE:
        hostile = {"Host": "example.com"} if method == "GET" else {"Origin": "https://example.com"}
        reply = await http.request(method, path, headers=hostile)
        assert (reply.status_code, reply.json()["error"]["code"]) == (403, "forbidden"), path


async def test_with_a_login_every_route_needs_a_token_and_every_change_an_operators(http, tokens):
    for method, path in EVERY_ROUTE:
        assert (await http.request(method, path)).status_code == 401, path
        reply = await http.request(method, path, headers={"Authorization": tokens["viewer"]})
        assert (reply.status_code == 403) == (method != "GET"), path


async def test_only_a_worker_gets_secret_arguments_and_only_an_operator_a_whole_result(caller, tokens, sql):
    viewer, operator = (caller(Authorization=tokens[role]) for role in ("viewer", "operator"))
    secret = {"args": [{"password": "hunter22"}], "meta": {"note": "hunter22"}}
    flow = await operator("POST /workflows", {"type": "group", "jobs": [step("a", **secret), step("b", **secret)]})
    own = await operator("POST /jobs", step("c", **secret, x_api_key="hunter22"))
    await operator("POST /cron", {"name": "n", "cron": "@daily", **step("d", **secret)})
    done, dead = await operator.fetch(count=2)
    assert done["args"] == secret["args"]
    assert "hunter22" not in str(await operator.get(done))
    await operator(f"PUT /jobs/{dead['id']}/progress", {"data": {"at": "hunter22"}, "checkpoint": {"at": "hunter22"}})
    await operator.ack(done, result="used hunter22")
    assert (await operator.get(done))["result"] == "used hunter22"
    await operator.nack(dead, message="hunter22", retryable=False)

    jobs = [f"/jobs/{done['id']}", f"/admin/jobs/{own['id']}", f"/jobs/{dead['id']}/progress", "/admin/jobs"]
    for path in (*jobs, "/dead-letter", f"/workflows/{flow['id']}", "/cron", "/cron/n", "/events"):
        text = (await viewer.http.get(path)).text
        assert ("hunter22" in text, "•••" in text) == (False, True), path
    assert await sql.fetchval("SELECT actor FROM jobyard.audit WHERE action = 'schedule.save'") == "token:operator"
