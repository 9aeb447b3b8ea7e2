"""A failed workflow shows what failed, and its questions can be gone back to."""

from playwright.async_api import expect

from jobyard import batch, chain
from tests.operations.scenes import bury, echo, fail, failed_batch, refund
from tests.support import eventually


async def test_a_failed_workflow_opens_on_its_step_and_asks_before_passing_its_callback(page, yard, sql, start_worker):
    worker = await start_worker(echo, fail, refund)
    shipping = batch(chain(*[echo.bind() for _ in range(2)], fail.bind("no courier")), on_failure=refund.bind())
    sent = await yard.enqueue(chain(chain([echo.bind() for _ in range(6)]), shipping))
    await eventually(lambda: sql.fetchval("SELECT state = 'failed' FROM jobyard.workflow"))
    worker.stop()
    await worker.task

    await page.goto(f"/workflows/{sent.id}")
    await expect(page.locator("#why")).to_contain_text("ValueError no courier")
    await expect(page.locator("#graph .critical")).to_be_in_viewport(ratio=0.99)
    await page.get_by_role("button", name="Retry step").click()
    await page.get_by_role("link", name="See the callback").click()
    await expect(page.locator("h1")).to_have_text("refund completed")
    await page.go_back()
    await page.get_by_role("button", name="Retry anyway").click()
    await expect(page.locator("h1")).to_contain_text("running")
    await page.go_back()
    await expect(page.get_by_role("status")).to_contain_text("no longer applies")


async def test_a_bulk_retry_takes_a_refunded_step_only_with_the_box_ticked(page, yard, sql):
    _, step = await failed_batch(yard, sql)
    await bury(yard, sql, [echo.bind()])
    await page.goto("/dead-letters")
    await page.get_by_role("button", name="Retry every match", exact=True).click()
    await page.get_by_role("button", name="Retry 1 dead letter").click()
    await expect(page.get_by_role("status")).to_contain_text("Skipped 1: its failure callback has run.")

    await page.locator(f"#job-{step}").get_by_role("button", name="Retry").click()
    await page.get_by_label("Retry 1 step whose failure callback has run").check()
    await page.get_by_role("button", name="Retry 1 dead letter").click()
    await expect(page.get_by_role("status")).to_have_text("Retried 1 dead letter.")
    await page.go_back()
    await expect(page.locator("#outcome h2")).to_have_text("Retried 1 dead letter.")
    await page.get_by_role("navigation", name="Pages").get_by_role("link", name="Bulk actions").click()
    await expect(page.locator("#bulks tbody tr")).to_have_count(2)
