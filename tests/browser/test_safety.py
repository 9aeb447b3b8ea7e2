"""What users store stays text, and another site's page cannot act."""

from functools import partial
from http.server import SimpleHTTPRequestHandler
from urllib.parse import urlencode

from playwright.async_api import expect

from tests.operations.scenes import echo, fail
from tests.support import reaches
from tests.support.mock_server import MockServer

MARKUP = """"'></title></pre><marquee id="x">{{7*7}}</marquee>"""
LARGE = 2**70 + 1


async def test_markup_stays_text_numbers_keep_their_digits_and_it_all_fits_a_phone(page, yard, start_worker):
    await start_worker(echo, fail)
    options = {"group": MARKUP + "w" * 300, "lock_on_failure": True, "meta": {MARKUP: MARKUP}}
    done, dead, waiting = await yard.enqueue_many(
        call.options(**options)
        for call in (echo.bind([LARGE, MARKUP], "hunter2"), fail.bind(MARKUP, "hunter2"), echo.bind(MARKUP))
    )
    await reaches(yard, dead, "discarded")
    await page.set_viewport_size({"width": 360, "height": 740})
    for address in (
        "/jobs",
        "/jobs?" + urlencode({"q": MARKUP}),
        "/jobs?" + urlencode({"state": MARKUP}),
        "/groups",
        "/groups?" + urlencode({"key": options["group"]}),
        "/dead-letters",
        *(f"/jobs/{sent.id}" for sent in (waiting, dead, done)),
    ):
        await page.goto(address)
        await expect(page.locator("main")).to_contain_text('<marquee id="x">{{7*7}}')
        assert await page.locator("marquee").count() == 0, address
        assert "hunter2" not in await page.content(), address
        assert await page.evaluate("document.documentElement.scrollWidth") <= 360, address
    for section in ("#arguments", "#result"):
        await expect(page.locator(section)).to_contain_text(str(LARGE))


async def test_a_form_on_another_site_changes_nothing(page, server, sql, tmp_path):
    form = f'<form method="post" action="{server.url}/queues/pause?queue=mail"><button>Go</button></form>'
    (tmp_path / "index.html").write_text(form)
    with MockServer(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as other:
        await page.goto(f"http://127.0.0.1:{other.server_port}/")
        await page.get_by_role("button").click()
        await expect(page.locator("body")).to_contain_text("another site's page")
    assert await sql.fetchval("SELECT count(*) FROM jobyard.queue") == 0
