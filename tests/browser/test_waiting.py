"""An operator answers a waiting job, and retries it from a checkpoint, on pages that suit everybody."""

from playwright.async_api import expect

from tests.browser.test_accessibility import faults_of
from tests.support import reaches
from tests.waiting.test_operating import order, started, waits_at


async def test_a_message_is_sent_from_the_waterfall_and_the_job_is_retried_from_a_checkpoint(yard, page, start_worker):
    await start_worker(order)
    stuck = await started(yard, order.bind(fails=True), "approval")
    await page.goto(f"/jobs/{stuck}")
    await expect(page.locator("#why")).to_contain_text("waits for the message 'approval'")
    await page.get_by_role("link", name="Send the message…").click()
    await page.get_by_label("Data").fill(f'"{"long" * 40}"')
    await page.get_by_role("button", name="Send", exact=True).dblclick()
    await reaches(yard, stuck, "discarded")

    await expect(page.locator(".waterfall .badge")).to_have_text(["kept", "received", "kept"])
    charge, approval, ship = [await bar.bounding_box() for bar in await page.locator(".waterfall rect").all()]
    assert charge["x"] <= approval["x"] < ship["x"]
    assert await faults_of(page) == []

    await page.get_by_role("link", name="Retry from here: approval").click()
    await page.get_by_label("Drop those messages").check()
    await page.get_by_role("button", name="Forget and retry").click()
    await expect(page.locator("#notice")).to_contain_text("Forgot 2 checkpoints")
    await waits_at(yard, stuck, "approval")
