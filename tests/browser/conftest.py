"""A real Chromium, pointed at the test's own console."""

import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.support import PATIENCE
from tests.web.serving import database_up, server

__all__ = ["database_up", "server"]

expect.set_options(timeout=PATIENCE * 1000)
# The first is the same engine without the browser's own windows, and takes about half the CPU.
_PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser")
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture
async def browser():
    program = next(filter(None, map(shutil.which, _PROGRAMS)), None)
    assert program, "Chromium is not on PATH. `make test` installs it."
    async with async_playwright() as playwright:
        launched = await playwright.chromium.launch(executable_path=program, args=_QUIET)
        yield launched
        await launched.close()


@pytest.fixture
async def page(browser, server):
    """It fails the test on a script error, a breach of the content security policy or a request elsewhere."""
    opened, faults = await browser.new_page(base_url=server.url), []
    opened.on("pageerror", lambda error: faults.append(error))
    opened.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    opened.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
    yield opened
    assert faults == []
