"""An operator gets from the overview to the fix."""

from playwright.async_api import expect

from jobyard import job
from tests.operations.scenes import ONCE, dead_letters, echo, fail, lock_group
from tests.support import reaches


def button(scope, name):
    return scope.get_by_role("button", name=name)


async def test_an_operator_pauses_a_queue_resumes_it_and_retries_a_dead_letter(page, yard, start_worker):
    mended = False

    @job("deliver", queue="mail", retry=ONCE)
    async def deliver(ctx):
        if not mended:
            raise ConnectionError("the relay is down")

    await start_worker(echo, deliver, queues=["mail", "other"])
    await page.goto("/queues")
    await button(page, "Pause mail").click()
    await expect(page.get_by_role("status")).to_contain_text("Paused mail.")

    held = await yard.enqueue_many(echo.bind(n) for n in range(3))
    await reaches(yard, await yard.enqueue(echo.bind().options(queue="other")), "completed")
    available = page.locator("#queue-mail [data-label=Available]")
    await expect(available).to_have_text("3")
    assert {(await yard.get(sent.id)).state for sent in held} == {"available"}

    await button(page, "Resume mail").click()
    await expect(available).to_have_text("0")
    await reaches(yard, held[-1], "completed")

    await page.get_by_role("link", name="Overview").click()
    await expect(page.locator("#verdicts")).to_contain_text("All healthy")
    await yard.enqueue(deliver.bind())
    await page.get_by_role("link", name="1 dead letter").click()
    await page.get_by_role("link", name="deliver").click()
    await expect(page.locator("#timeline pre")).to_contain_text("ConnectionError: the relay is down")
    mended = True
    await button(page, "Retry").click()
    await expect(page.locator("h1")).to_contain_text("completed")


async def test_an_operator_frees_a_locked_group_and_its_backlog_drains_in_order(page, yard, start_worker):
    posted, mended, key = [], False, "wallet/7 & co"

    @job("post", retry=ONCE)
    async def post(ctx, entry: int):
        if not mended:
            raise ValueError("the account is frozen")
        posted.append(entry)

    await start_worker(post)
    await page.goto("/")
    sent = await yard.enqueue_many(post.bind(n).options(group=key, lock_on_failure=True) for n in range(5))
    await page.get_by_role("link", name="1 group is locked").click()
    await page.get_by_role("link", name=key).click()
    await expect(page.locator("#culprit")).to_contain_text("ValueError the account is frozen")
    await expect(page.locator("#culprit")).to_contain_text(sent[0].id.hex[-8:])
    await expect(page.locator("#backlog .preview")).to_have_text([f'{{"entry": {n}}}' for n in range(1, 5)])

    mended = True
    await button(page, "Retry the culprit").click()
    await expect(page.locator("h1")).to_contain_text("idle")
    assert posted == [0, 1, 2, 3, 4]


async def test_the_forms_work_without_javascript(browser, server, yard, start_worker):
    await start_worker(echo, fail)
    await dead_letters(yard, 3)
    page = await browser.new_page(base_url=server.url, java_script_enabled=False)
    await page.goto("/dead-letters")
    for place in (0, 1):
        await page.locator("tbody").get_by_role("checkbox").nth(place).check()
    await button(page, "Delete ticked").click()
    await button(page, "Delete for good").click()
    await expect(page.get_by_role("status")).to_have_text("Deleted 2 dead letters.")
    await expect(page.locator("tbody tr")).to_have_count(1)

    culprit, backlog = await lock_group(yard, " two\nlines+%20 ")
    await page.goto("/groups")
    await page.get_by_role("link", name="Backlog and options").click()
    await button(page, "Skip it and unlock").click()
    await button(page, "Skip and unlock").click()
    await reaches(yard, backlog[-1], "completed")
    assert (await yard.get(culprit)).dead_letter
