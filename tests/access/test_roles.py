"""With a login, every route needs somebody, and every change needs an operator."""

import re

import pytest
from litestar import get, post

from jobyard.store import access
from tests.access.people import add_token, add_user, admin_of, sign_in, status
from tests.support import eventually

OPEN = {("GET", "/health"), ("GET", "/ready"), ("GET", "/login"), ("POST", "/login"), ("POST", "/logout")}


def every_route(app):
    """Those that it has, and two that were added with no thought for access."""

    @get("/later")
    async def read() -> str:
        return "read"

    @post("/later")
    async def write() -> str:
        return "written"

    app.register(read)
    app.register(write)
    found = {
        (str(method), re.sub(r"\{.*?\}", "x", route.path))
        for route in app.routes
        for method in (route.methods or ("GET", "POST", "PUT", "PATCH", "DELETE"))
        if method != "OPTIONS" and not route.path.startswith("/static")
    }
    assert found > OPEN | {("POST", "/queues/pause"), ("GET", "/jobs/x"), ("GET", "/metrics"), ("POST", "/later")}
    return sorted(found - OPEN)


async def test_a_stranger_gets_nothing_from_any_route(replica, pool):
    await add_user(pool, "admin")
    client = replica()
    for stranger in (
        client(accept="*/*"),
        client(accept="*/*", authorization="Bearer no", cookie="jobyard_session=no"),
    ):
        for method, path in [*every_route(replica().app), ("GET", "/nowhere"), ("GET", "/health/../queues")]:
            assert (await stranger.request(method, path)).status_code == 401, (method, path)
        assert [await status(stranger, path) for path in ("/health", "/ready", "/login")] == [200, 200, 200]
    for spelling in ("/static/%2e%2e/templates/layout.html", "/static/%2e%2e/queues"):
        assert await status(client(), spelling) == 404


async def test_a_viewer_reads_every_route_and_changes_nothing(replica, pool, sql):
    await add_user(pool, "guest", "viewer")
    client = replica()
    person, program = client(), client(authorization=await add_token(pool, "dashboard", "viewer"))
    await sign_in(person, "guest")
    for method, path in every_route(client.app):
        for viewer in (person, program):
            code = (await viewer.request(method, f"{path}?queue=mail")).status_code
            assert code not in (303, 401, 403) if method in ("GET", "HEAD") else code == 403, (method, path)
    assert await sql.fetchval("SELECT count(*) FROM jobyard.queue") == 0


async def test_an_operator_acts_under_their_own_name_but_not_from_another_site(replica, pool, sql):
    await add_user(pool, "admin")
    client = replica()
    person, program = client(), client(authorization=await add_token(pool, "deploy", "operator"))
    await sign_in(person, "admin")
    for path in ("/queues/pause?queue=c", "/login", "/logout"):
        assert (await person.post(path, headers={"Sec-Fetch-Site": "same-site"})).status_code == 403
    await person.post("/queues/pause?queue=a")
    await program.post("/queues/pause?queue=b")
    actors = await sql.fetchval("SELECT array_agg(actor ORDER BY id) FROM jobyard.audit WHERE via = 'console'")
    assert actors == ["admin", "token:deploy"]


async def test_refusals_under_ojs_have_its_error_shape(replica, pool, database_up):
    viewer = await add_token(pool, "dashboard", "viewer")
    client = replica()
    replies = {
        "unauthorized": await client(x_request_id="r1").get("/ojs/v1/queues"),
        "forbidden": await client(x_request_id="r1", authorization=viewer).post("/ojs/v1/jobs"),
    }
    database_up(False)
    replies["backend_error"] = await replica()(x_request_id="r1", authorization=viewer).get("/ojs/v1/queues")
    assert [reply.status_code for reply in replies.values()] == [401, 403, 503]
    for code, reply in replies.items():
        error = reply.json()["error"]
        assert error.keys() >= {"type", "message", "hint", "docs_url"}
        assert (error["code"], error["details"], error["request_id"]) == (code, {}, "r1")
        assert error["retryable"] == (code == "backend_error")
    assert replies["unauthorized"].headers["WWW-Authenticate"].startswith("Bearer")


async def test_metrics_take_a_token_unless_they_are_opened(replica, pool):
    token = await add_token(pool, "prometheus", "viewer")
    closed, opened = replica(), replica(open_metrics=True)(accept="*/*")
    for path in ("/metrics", "/metrics/targets"):
        assert await status(closed(accept="*/*"), path) == 401
        assert await status(opened, path) == await status(closed(authorization=token), path) != 401
    assert (await status(opened, "/metrics"), await status(opened, "/queues")) == (200, 401)


async def test_a_token_works_at_once_costs_no_query_and_can_be_revoked(replica, pool, monkeypatch):
    await add_user(pool, "admin")
    client = replica()
    assert await status(client()) == 303
    program = client(accept="*/*", authorization=await add_token(pool, "deploy", "viewer"))
    assert await status(program) == 200
    with monkeypatch.context() as patch:
        patch.setattr(client.app.state.gate.register, "_read_at", float("inf"))
        patch.setattr(client.app.state.gate.pool, "fetch", lambda *_, **__: pytest.fail("It asked the database."))
        assert await status(program) == 200
    await access.revoke_token(admin_of(pool), "deploy")

    async def refused():
        return await status(program) == 401

    await eventually(refused)


async def test_removing_the_last_user_opens_nothing(replica, pool):
    await add_user(pool, "admin")
    await access.remove_user(admin_of(pool), "admin")
    assert await status(replica()()) == 303
    await access.disable_login(admin_of(pool))
    assert await status(replica()()) == 200
    assert await status(replica(exposed=True)()) == 303


async def test_with_the_database_down_it_fails_closed_but_a_known_scraper_is_told(replica, pool, database_up):
    token = await add_token(pool, "prometheus", "operator")
    running, new = replica(exposed=True), replica()
    scraper = running("192.0.2.7", authorization=token)
    assert await status(scraper, "/metrics") == 200
    database_up(False)

    async def refused():
        return "cannot tell who you are" in (await scraper.get("/queues")).text

    await eventually(refused)
    assert "jobyard_database_up 0" in (await scraper.get("/metrics")).text
    for client in (new(), new(authorization=token), running(authorization="Bearer no")):
        reply = await client.get("/metrics")
        assert (reply.status_code, "jobyard_database_up" in reply.text) == (503, False)
    assert (await status(new(), "/health"), await status(running("192.0.2.7"), "/health")) == (200, 200)
    ready = await running("192.0.2.7").get("/ready")
    assert (ready.status_code, "test_" in ready.text) == (503, False), "A stranger is not told where the database is."
