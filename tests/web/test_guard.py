"""With no login, the server answers only its own machine, and changes things only for its own pages."""

import httpx
import pytest

from jobyard import InvalidInput
from jobyard.store.connect.database import Database
from jobyard_web.app import create_app
from jobyard_web.console import PAGES
from jobyard_web.server import WebServer

PATHS = ("/", "/metrics", "/health", "/static/live.js", "/nowhere")


async def test_a_request_through_a_proxy_is_refused(http):
    for name in ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "Via", "X-Real-IP", "CF-Connecting-IP"):
        for path in PATHS:
            reply = await http.get(path, headers={name: "127.0.0.1"})
            assert (reply.status_code, "through a proxy" in reply.text) == (403, True), (name, path)


async def test_only_a_loopback_host_is_answered(http):
    for host in ("localhost", "LOCALHOST:8080", "127.0.0.1:1", "[::1]:8080"):
        assert (await http.get("/health", headers={"Host": host})).status_code == 200, host
    for host in ("example.test", "localhost.example.test", "127.0.0.1.example.test", "0.0.0.0", "a@localhost", "["):
        assert (await http.get("/health", headers={"Host": host})).status_code == 403, host


async def test_a_request_from_another_machine_is_refused(url):
    transport = httpx.ASGITransport(create_app(Database.at(url)), client=("192.0.2.7", 5000))
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
        assert {(await client.get(path)).status_code for path in PATHS} == {403}


async def test_every_action_refuses_another_sites_request(http, sql):
    actions = [path for page in PAGES for route in page.routes if "POST" in route.http_methods for path in route.paths]
    assert "/queues/pause" in actions
    for headers in (
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://example.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ):
        for path in actions:
            assert (await http.post(f"{path}?queue=mail", headers=headers)).status_code == 403, (headers, path)
    assert (await http.get("/queues/resume?queue=mail")).status_code == 405
    assert (await http.get("/queues/pause?queue=mail")).status_code == 200  # only the form
    assert await sql.fetchval("SELECT count(*) FROM jobyard.queue") == 0


async def test_our_own_pages_and_plain_scripts_can_act(http, server, sql):
    for name, headers in {"a": {}, "b": {"Sec-Fetch-Site": "same-origin"}, "c": {"Origin": server.url}}.items():
        await http.post(f"/queues/pause?queue={name}", headers=headers)
    assert await sql.fetchval("SELECT count(*) FROM jobyard.pause") == 3


async def test_every_reply_forbids_framing_and_outside_requests(http):
    for path in PATHS:
        policy = (await http.get(path)).headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.7", "example.test", ""])
def test_it_will_not_listen_beyond_loopback(host, monkeypatch):
    monkeypatch.setattr("jobyard_web.server.listen", lambda *_: pytest.fail("It tried to listen."))
    with pytest.raises(InvalidInput, match="no login"):
        WebServer(Database.at("postgresql:///unused"), host=host, port=0)


async def test_an_action_never_leads_out_of_the_console(http):
    for back in ("//example.test", "/\\example.test", "http://example.test", "/\t/example.test", "/a\r\nX: y"):
        reply = await http.post("/queues/resume", params={"queue": "mail", "back": back}, follow_redirects=False)
        assert reply.headers["Location"] == "/", back
