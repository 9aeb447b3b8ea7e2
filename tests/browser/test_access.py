"""Signing in, being a viewer, and the console inside another app."""

import asyncio
import re
import socket
from urllib.parse import urlsplit

import pytest
import uvicorn
from fastapi import FastAPI
from litestar import Litestar, Router, asgi
from playwright.async_api import expect
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse
from starlette.routing import Mount, Route

from jobyard import InvalidInput
from jobyard_web import Console, Identity, TrustedProxy
from jobyard_web.console import PAGES
from tests.access.people import PASSWORD, add_user
from tests.operations.conftest import pool
from tests.operations.scenes import echo, fail, lock_group
from tests.support import eventually

__all__ = ["pool"]

# It is also the name of one of the console's own pages, which a careless prefix would cut out twice.
ROOT = "/admin/jobs"


def in_litestar(console):
    mount = asgi("/jobs", is_mount=True, copy_scope=True)(console)
    return Litestar([Router("/admin", route_handlers=[mount])], lifespan=[console.lifespan], logging_config=None)


def in_fastapi(console):
    app = FastAPI(lifespan=console.lifespan)
    app.mount(ROOT, console)
    return app


def in_starlette(console):
    door = Route("/door", lambda request: HTMLResponse("<h1>The host's login</h1>"))
    return Starlette(routes=[door, Mount("/admin", routes=[Mount("/jobs", console)])], lifespan=console.lifespan)


@pytest.fixture
async def host():
    """`await host(app)` serves it, and returns its address."""
    running = []

    async def serve(app):
        listener = socket.create_server(("127.0.0.1", 0))
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="on", ws="none"))
        running.append((server, asyncio.create_task(server.serve([listener]))))
        await eventually(lambda: server.started)
        return f"http://127.0.0.1:{listener.getsockname()[1]}"

    yield serve
    for server, task in running:
        server.should_exit = True
        await task


async def sign_in(page, name, password=PASSWORD):
    await page.get_by_label("Name").fill(name)
    await page.get_by_label("Password").fill(password)
    await page.get_by_role("button", name="Sign in").click()


@pytest.mark.parametrize("framework", [in_litestar, in_fastapi, in_starlette])
async def test_a_mounted_console_keeps_everything_under_its_path(framework, host, page, url, pool, yard, start_worker):
    await add_user(pool, "admin")
    await start_worker(echo, fail)
    culprit, _ = await lock_group(yard, "a/b")
    console = await host(framework(Console(url, auth="login"))) + ROOT
    replies = []
    page.on("response", lambda reply: replies.append(reply))

    await page.goto(f"{console}/queues")
    await sign_in(page, "admin")
    await page.get_by_role("link", name="Pause mail").click()
    await page.get_by_role("button", name="Pause mail").click()
    await expect(page.locator("#notice")).to_contain_text("Paused mail")
    assert page.url == f"{console}/queues"
    assert [(each["name"], each["path"]) for each in await page.context.cookies()] == [("jobyard_session", ROOT)]
    await yard.enqueue(echo.bind().options(queue="late"))
    await expect(page.locator("#queue-late")).to_be_visible()

    for path in ("", *(each.path for each in PAGES), f"/jobs?q={culprit}", "/groups?key=a%2Fb"):
        await page.goto(console + path)
        await expect(page.locator(".top [aria-current]")).to_have_count(1)
        addresses = re.findall(r'(?:href|src|action|hx-get)="([^#"][^"]*)"', await page.content())
        assert [each for each in addresses if not each.startswith(f"{ROOT}/")] == [], path
    await page.get_by_role("button", name="Sign out").click()
    await expect(page).to_have_url(f"{console}/login")
    assert await page.context.cookies() == []
    assert [each.url for each in replies if each.status >= 400 or not each.url.startswith(console)] == []
    assert {"css", "js", "svg"} <= {urlsplit(each.url).path.rpartition(".")[2] for each in replies}


async def test_the_host_app_says_who_is_asking(host, page, url, yard):
    async def whoever(scope):
        role = Request(scope).cookies.get("role")
        return Identity("<b>staff</b>", role) if role else None

    await yard.enqueue(echo.bind())
    address = await host(in_starlette(Console(url, auth=whoever, login_url="/door")))
    await page.context.add_cookies([{"name": "role", "value": "operator", "url": address}])
    await page.goto(f"{address}{ROOT}/queues")
    await expect(page.locator("#who")).to_have_text("<b>staff</b> operator")
    await expect(page.get_by_role("link", name="Pause mail")).to_be_visible()
    assert (await page.request.get(f"{address}{ROOT}/login")).status == 404
    await page.context.clear_cookies()
    await expect(page).to_have_url(f"{address}/door?next=%2Fadmin%2Fjobs%2Fqueues")


@pytest.mark.parametrize("auth", [None, "none", True, TrustedProxy("10.0.0.1")])
def test_a_mounted_console_must_be_told_how_to_authenticate(auth):
    with pytest.raises(InvalidInput, match="how to authenticate"):
        Console("postgresql:///unused", auth=auth)


async def test_a_viewer_sees_no_actions_and_an_ended_session_leads_to_the_login(
    pool, page, server, yard, start_worker, advance_clock
):
    await add_user(pool, "guest", "viewer")
    await start_worker(echo, fail)
    culprit, _ = await lock_group(yard, "g")
    await eventually(lambda: _asks_for_login(page))
    await sign_in(page, "guest", "wrong")
    await expect(page.locator(".login .notice")).to_have_text("The name or the password is wrong.")
    await sign_in(page, "guest")
    await expect(page.locator("#who")).to_contain_text("guest viewer")
    posting = """[...document.querySelectorAll("main :is(button, input, select, textarea)")]
        .filter((control) => control.form?.method === "post" || control.formMethod === "post")
        .map((control) => control.checkVisibility())"""
    for form in ("/queues/pause?queue=mail", "/queues/limits?scope=queue&name=mail"):
        await page.goto(form)
        assert await page.get_by_text("Only an operator can do this").is_visible(), form
    await page.goto("/queues")
    await expect(page.get_by_text("Only an operator can do this")).to_be_hidden()
    shown = []
    for path in (*(each.path for each in PAGES), f"/jobs/{culprit}", "/groups?key=g"):
        await page.goto(path)
        shown += await page.evaluate(posting)
    assert set(shown) == {False}

    await advance_clock(hours=12)
    await expect(page.locator("h1")).to_have_text("Sign in")
    await sign_in(page, "guest")
    await expect(page).to_have_url(f"{server.url}/groups?key=g")


async def _asks_for_login(page):
    await page.goto("/")
    return "/login" in page.url
